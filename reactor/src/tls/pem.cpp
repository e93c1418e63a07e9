#include "tls/pem.hpp"

#include <fcntl.h>
#include <openssl/pem.h>

#include <algorithm>
#include <charconv>

#include "sys/descriptor.hpp"
#include "sys/text.hpp"

namespace tickloop::tls::detail {
namespace {

using tickloop::detail::trimmed;

constexpr std::string_view dashes = "-----";
constexpr std::string_view begin_mark = "-----BEGIN ";
constexpr std::string_view end_mark = "-----END ";
constexpr std::size_t most_text = std::size_t{4} << 20U;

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

/// Whether the first line of `text` has a whole block, and does not just speak of its two marks.
bool has_block_on_one_line(std::string_view text) noexcept {
  const std::size_t end = text.substr(0, text.find_first_of("\r\n")).rfind(end_mark);
  return end != std::string_view::npos && end > 80;
}

/// Takes what follows a backslash from `rest`, and gives the character that it stands for in JSON.
/// Some writers of JSON escape the `/`, `+` and `=` of base64.
char take_escape(std::string_view& rest) noexcept {
  // Text that has been quoted twice has more backslashes.
  rest.remove_prefix(std::min(rest.find_first_not_of('\\'), rest.size()));
  if (unsigned char code = 0;
      rest.size() >= 5 && rest[0] == 'u' &&
      std::from_chars(rest.data() + 1, rest.data() + 5, code, 16).ptr == rest.data() + 5 &&
      code >= '\t') {
    rest.remove_prefix(5);
    return static_cast<char>(code);
  }
  const std::size_t known =
      rest.empty() ? std::string_view::npos : std::string_view("nrt/\n\r").find(rest[0]);
  if (known == std::string_view::npos) return '\\';
  rest.remove_prefix(1);
  return "\n\r\t/\n\r"[known];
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

// Since it delegates, the destructor wipes the text even if this throws.
PemFile::PemFile(const Source& source) : PemFile(source.description()) {
  if (source.text != nullptr) {
    text_ = *source.text;
  } else {
    read(std::string(source.path));
  }
  if (text_.size() > most_text) fail(make_error_code(std::errc::file_too_large));
  if (trimmed(text_).empty())
    fail(code_of(source.text != nullptr ? Fault::empty_text : Fault::empty_file));
  // These two also catch a part of a file, which would otherwise pass for text between blocks.
  if (holds({"-\0-\0-\0-\0-", 9})) fail(code_of(Fault::utf16));
  if (holds_der() && holds(begin_mark)) fail(code_of(Fault::der_among_pem));
  if (!holds_der()) unescape();
  find_blocks();
}

PemFile::~PemFile() { OPENSSL_cleanse(text_.data(), text_.size()); }

void PemFile::read(const std::string& path) {
  constexpr std::size_t piece = 16384;
  const tickloop::detail::Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
  if (!file) fail({errno, std::system_category()});
  for (ssize_t count = 1; count != 0 && text_.size() <= most_text;) {
    const std::size_t size = text_.size();
    text_.resize(size + piece);
    count = ::read(file.get(), text_.data() + size, piece);
    if (count < 0 && errno != EINTR) fail({errno, std::system_category()});
    text_.resize(size + static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
  }
}

/// No block has a backslash of its own, so this changes none that was good as it stood.
void PemFile::unescape() noexcept {
  std::size_t size = 0;
  for (std::string_view rest = text_; !rest.empty();) {
    const char next = rest[0];
    rest.remove_prefix(1);
    text_[size++] = next == '\\' ? take_escape(rest) : next;
  }
  OPENSSL_cleanse(text_.data() + size, text_.size() - size);
  text_.resize(size);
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
      // If the line ends have become spaces, one comment would hide all that follows it.
      if (has_block_on_one_line(rest.substr(begin))) fail(code_of(Fault::block_in_comment));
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
    // A shell turns line ends into spaces. The only real space is the one after a header's name.
    const std::size_t colon = rest.substr(0, sizeof "Proc-Type:").find(": ");
    const std::size_t from = colon == std::string_view::npos ? 0 : colon + 2;
    const std::string_view line = rest.substr(0, rest.find_first_of(" \t\r\n", from));
    // The only empty line that OpenSSL allows, it requires: the one after a key's headers.
    write(line, line.starts_with("DEK-Info:") ? "\n\n" : "\n");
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
  if (holds("LS0tLS1CRUdJTi")) fail(code_of(Fault::base64));  // This is how `begin_mark` encodes.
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
