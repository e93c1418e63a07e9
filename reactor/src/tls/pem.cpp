#include "tls/pem.hpp"

#include <fcntl.h>
#include <openssl/pem.h>

#include <algorithm>

#include "sys/descriptor.hpp"
#include "sys/text.hpp"

namespace tickloop::tls::detail {
namespace {

using tickloop::detail::trimmed;

constexpr std::string_view dashes = "-----";
constexpr std::string_view begin_mark = "-----BEGIN ";
constexpr std::string_view end_mark = "-----END ";

/// Whether what follows `before` is in a comment. A mark that touches a comment's last word is not:
/// it starts a file that was joined on.
bool is_commented_out(std::string_view before) noexcept {
  const std::string_view line = before.substr(before.find_last_of("\r\n") + 1);
  const std::size_t first = line.find_first_not_of(" \t\xEF\xBB\xBF");
  constexpr std::string_view signs = "#;/";
  return first != std::string_view::npos && signs.find(line[first]) != std::string_view::npos &&
         (line.back() == ' ' || line.back() == '\t' || line.back() == line[first]);
}

/// What follows the line that has the position `at`.
std::string_view after_line(std::string_view text, std::size_t at) noexcept {
  return text.substr(std::min(text.find_first_of("\r\n", at), text.size()));
}

/// Without a callback of ours, OpenSSL would prompt for the password.
int give_password(char* buffer, int size, int /*encrypting*/, void* password) {
  const auto* text = static_cast<const std::string*>(password);
  if (text == nullptr || text->empty() || std::ssize(*text) > size) return -1;
  return static_cast<int>(text->copy(buffer, text->size()));
}

/// Whether a key could not be decrypted for lack of an algorithm. It empties the error queue.
bool lacked_algorithm() noexcept {
  bool lacked = false;
  while (const unsigned long error = ERR_get_error())
    lacked |= ERR_GET_LIB(error) == ERR_LIB_EVP && ERR_GET_REASON(error) == ERR_R_UNSUPPORTED;
  return lacked;
}

}  // namespace

PemFile::PemFile(std::string_view role, const std::string& path)
    : description_(std::string(role) + " " + path) {
  read(path);
  if (text_.empty()) fail(code_of(Fault::empty_file));
  // These two also catch a part of a file, which would otherwise pass for text between blocks.
  if (holds({"-\0-\0-\0-\0-", 9})) fail(code_of(Fault::utf16));
  if (holds_der() && holds(begin_mark)) fail(code_of(Fault::der_among_pem));
  find_blocks();
}

PemFile::~PemFile() { OPENSSL_cleanse(text_.data(), text_.size()); }

void PemFile::read(const std::string& path) {
  constexpr std::size_t most = std::size_t{4} << 20U;
  constexpr std::size_t piece = 16384;
  const tickloop::detail::Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
  if (!file) fail({errno, std::system_category()});
  for (ssize_t count = 1; count != 0;) {
    const std::size_t size = text_.size();
    if (size > most) fail(make_error_code(std::errc::file_too_large));
    text_.resize(size + piece);
    count = ::read(file.get(), text_.data() + size, piece);
    if (count < 0 && errno != EINTR) fail({errno, std::system_category()});
    text_.resize(size + static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
  }
}

void PemFile::fail(std::error_code cause) const {
  ERR_clear_error();
  throw std::system_error(cause, description_);
}

void PemFile::find_blocks() {
  constexpr std::size_t none = std::string_view::npos;
  for (std::string_view rest = text_;;) {
    const std::size_t begin = rest.find(begin_mark);
    const std::string_view before = rest.substr(0, begin);
    // An end with no beginning is what remains of a block whose first line is damaged, or is in a
    // comment. The latter may be meant, or be a banner with no newline, and we must not guess.
    for (std::string_view text = before; text.find(end_mark) != none;) {
      const std::size_t stray = text.find(end_mark);
      if (!is_commented_out(text.substr(0, stray))) fail(code_of(Fault::damaged));
      text = after_line(text, stray);
    }
    if (begin == none) return;
    if (is_commented_out(before)) {
      rest = after_line(rest, begin);
      continue;
    }
    rest.remove_prefix(begin + begin_mark.size());

    const std::string_view label = rest.substr(0, rest.find(dashes));
    const std::string last_line = std::string(end_mark).append(label).append(dashes);
    const std::size_t start = label.size() + dashes.size();
    const std::size_t end = rest.find(dashes, start);
    if (end == none || !rest.substr(end).starts_with(last_line)) fail(code_of(Fault::damaged));
    blocks_.push_back({trimmed(label), rest.substr(start, end - start)});
    rest.remove_prefix(end + last_line.size());
  }
}

Owned<BIO> PemFile::Block::open() const {
  ERR_clear_error();
  Owned<BIO> result = own(BIO_new(BIO_s_mem()));
  const auto write = [&](auto... pieces) {
    for (const std::string_view piece : {std::string_view(pieces)...}) {
      if (BIO_write(result.get(), piece.data(), static_cast<int>(piece.size())) < 0)
        throw std::bad_alloc();
    }
  };
  write(begin_mark, label, dashes, "\n");
  for (std::string_view rest = trimmed(body); !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    // The only empty line that OpenSSL allows, it requires: the one after a key's headers.
    write(trimmed(line), line.starts_with("DEK-Info:") ? "\n\n" : "\n");
    rest = trimmed(rest.substr(line.size()));
  }
  write(end_mark, label, dashes, "\n");
  return result;
}

const PemFile::Block* PemFile::find(std::string_view kind) const noexcept {
  for (const Block& block : blocks_) {
    if (block.label.ends_with(kind)) return &block;
  }
  return nullptr;
}

void PemFile::fail_for_lack(Fault otherwise) const {
  const auto* bytes = reinterpret_cast<const unsigned char*>(text_.data());
  if (find("PKCS7") || Owned<PKCS7>(d2i_PKCS7(nullptr, &bytes, std::ssize(text_))))
    fail(code_of(Fault::pkcs7));
  if (find("CERTIFICATE REQUEST")) fail(code_of(Fault::request));
  if (find("PUBLIC KEY")) fail(code_of(Fault::public_key));
  for (const char* mark : {"BEGIN OPENSSH", "BEGIN SSH2", "PuTTY-User-Key", " AAAAB3NzaC1",
                           " AAAAC3NzaC1", " AAAAE2VjZHNh"}) {
    if (holds(mark)) fail(code_of(Fault::ssh_key));
  }
  if (!blocks_.empty()) fail(code_of(otherwise));
  // DER begins with the tag of a sequence, which is also the digit zero.
  if (text_[0] != '0' || !holds_der()) fail(code_of(Fault::not_pem));
  fail(code_of(otherwise == Fault::no_list ? otherwise : Fault::der_file));
}

template <class T, class Parse>
std::vector<Owned<T>> PemFile::parse_all(std::string_view kind, Parse parse) const {
  // What is inside these would be lost.
  if (find("PKCS7") || find("CMS") || find("SIGNED DATA")) fail(code_of(Fault::pkcs7));
  std::vector<Owned<T>> result;
  for (const Block& block : blocks_) {
    if (!block.label.ends_with(kind)) continue;
    Owned<T> next(parse(block.open().get(), nullptr, give_password, nullptr));
    if (!next) fail(code_of(Fault::damaged));
    result.push_back(std::move(next));
  }
  return result;
}

std::vector<Owned<X509>> PemFile::certificates() const {
  std::vector<Owned<X509>> result = parse_all<X509>("CERTIFICATE", PEM_read_bio_X509_AUX);
  if (result.empty())
    fail_for_lack(find("PRIVATE KEY") ? Fault::key_for_certificate : Fault::no_certificate);
  return result;
}

std::vector<Owned<X509_CRL>> PemFile::revocation_lists() const {
  std::vector<Owned<X509_CRL>> result = parse_all<X509_CRL>("CRL", PEM_read_bio_X509_CRL);
  for (std::string_view rest = text_; holds_der() && !trimmed(rest).empty();) {
    const auto* const start = reinterpret_cast<const unsigned char*>(rest.data());
    const unsigned char* end = start;
    Owned<X509_CRL> next(d2i_X509_CRL(nullptr, &end, std::ssize(rest)));
    if (!next) fail_for_lack(Fault::no_list);
    result.push_back(std::move(next));
    rest.remove_prefix(static_cast<std::size_t>(end - start));
  }
  if (result.empty()) fail_for_lack(Fault::no_list);
  return result;
}

Owned<EVP_PKEY> PemFile::private_key(const std::string& password) const {
  const Block* block = find("PRIVATE KEY");
  if (block == nullptr)
    fail_for_lack(find("CERTIFICATE") ? Fault::certificate_for_key : Fault::no_key);
  if (block->label.starts_with("OPENSSH")) fail(code_of(Fault::ssh_key));
  Owned<EVP_PKEY> key(PEM_read_bio_PrivateKey(block->open().get(), nullptr, give_password,
                                              const_cast<std::string*>(&password)));
  const bool legacy = lacked_algorithm();
  if (key) return key;
  if (!block->label.starts_with("ENCRYPTED") &&
      block->body.find(",ENCRYPTED") == std::string_view::npos)
    fail(code_of(Fault::damaged));
  if (password.empty()) fail(code_of(Fault::needs_password));
  fail(code_of(legacy ? Fault::legacy_cipher : Fault::wrong_password));
}

}  // namespace tickloop::tls::detail
