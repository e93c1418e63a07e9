#include "tls/pem.hpp"

#include <fcntl.h>
#include <openssl/pem.h>

#include <algorithm>

#include "sys/descriptor.hpp"
#include "sys/text.hpp"

namespace tickloop::tls::detail {
namespace {

/// Takes the spaces off both ends of each line, which copying and pasting tends to add.
void trim_lines(std::string& text) {
  std::size_t size = 0;
  for (std::size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = text.find('\n', start);
    const std::string_view line = tickloop::detail::trimmed({text.data() + start, end - start});
    std::string::traits_type::move(text.data() + size, line.data(), line.size());
    size += line.size();
    text[size++] = '\n';
  }
  text.resize(size);
}

/// Without a callback of ours, OpenSSL would prompt for the password.
int give_password(char* buffer, int size, int /*encrypting*/, void* password) {
  const auto* text = static_cast<const std::string*>(password);
  if (text == nullptr || text->empty() || std::ssize(*text) > size) return -1;
  return static_cast<int>(text->copy(buffer, text->size()));
}

}  // namespace

PemFile::PemFile(std::string_view role, const std::string& path)
    : description_(std::string(role) + " " + path) {
  read(path);
  if (text_.empty()) fail(code_of(Fault::empty_file));
  // DER begins with the tag of a sequence, which is also the digit zero.
  if (!holds("-----BEGIN")) fail(code_of(text_[0] == '0' ? Fault::der_file : Fault::not_pem));
  text_ += '\n';
  trim_lines(text_);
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

Owned<BIO> PemFile::open() const {
  ERR_clear_error();
  return own(BIO_new_mem_buf(text_.data(), static_cast<int>(text_.size())));
}

std::vector<Owned<X509>> PemFile::certificates() const {
  const Owned<BIO> source = open();
  std::vector<Owned<X509>> result;
  while (Owned<X509> next{PEM_read_bio_X509_AUX(source.get(), nullptr, give_password, nullptr)}) {
    result.push_back(std::move(next));
  }
  // The end of the file shows as the lack of another block.
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) fail(code_of(Fault::damaged));
  if (result.empty())
    fail(code_of(holds("PRIVATE KEY-----") ? Fault::key_for_certificate : Fault::no_certificate));
  ERR_clear_error();
  return result;
}

Owned<EVP_PKEY> PemFile::private_key(const std::string& password) const {
  if (!holds("PRIVATE KEY-----"))
    fail(code_of(holds("CERTIFICATE-----") ? Fault::certificate_for_key : Fault::no_key));
  Owned<EVP_PKEY> key(PEM_read_bio_PrivateKey(open().get(), nullptr, give_password,
                                              const_cast<std::string*>(&password)));
  ERR_clear_error();
  if (key) return key;
  if (!holds("BEGIN ENCRYPTED") && !holds(",ENCRYPTED")) fail(code_of(Fault::damaged));
  fail(code_of(password.empty() ? Fault::needs_password : Fault::wrong_password));
}

}  // namespace tickloop::tls::detail
