#include "tls/peer_names.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <array>
#include <string>
#include <string_view>

#include "sys/text.hpp"

namespace tickloop::tls::detail {
namespace {

std::string subject_of(const X509* certificate) {
  const Owned<BIO> text = own(BIO_new(BIO_s_mem()));
  // Leaving the high bytes unescaped keeps UTF-8 readable. Commas and control characters are
  // escaped.
  X509_NAME_print_ex(text.get(), X509_get_subject_name(certificate), 0,
                     XN_FLAG_RFC2253 & ~ASN1_STRFLGS_ESC_MSB);
  char* bytes = nullptr;
  const long size = BIO_get_mem_data(text.get(), &bytes);
  return {bytes, bytes + size};
}

std::string_view bytes_of(const ASN1_STRING* string) noexcept {
  return {reinterpret_cast<const char*>(ASN1_STRING_get0_data(string)),
          static_cast<std::size_t>(ASN1_STRING_length(string))};
}

/// The result stays one name as a C string, in a log's line, and in a list with commas or spaces.
std::string escaped(std::string_view name) {
  std::string result;
  for (const char c : name) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte > ' ' && byte <= '~' && byte != ',' && byte != '\\') {
      result += c;
    } else {
      result += fmt::format("\\{:02X}", byte);
    }
  }
  return result;
}

/// Empty unless the bytes are as many as an address has.
std::string address_from(std::string_view bytes) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  if (bytes.size() == sizeof(in_addr) || bytes.size() == sizeof(in6_addr)) {
    ::inet_ntop(bytes.size() == sizeof(in_addr) ? AF_INET : AF_INET6, bytes.data(), text.data(),
                text.size());
  }
  return text.data();
}

}  // namespace

void describe_peer(const X509* certificate, Info& info) {
  info.peer_subject = subject_of(certificate);
  // A peer that was not verified may have a malformed extension, which leaves an error behind.
  ERR_set_mark();
  const Owned<GENERAL_NAMES> names(static_cast<GENERAL_NAMES*>(
      X509_get_ext_d2i(certificate, NID_subject_alt_name, nullptr, nullptr)));
  ERR_pop_to_mark();
  for (int i = 0; i < sk_GENERAL_NAME_num(names.get()); ++i) {
    const GENERAL_NAME& name = *sk_GENERAL_NAME_value(names.get(), i);
    if (name.type == GEN_DNS) {
      info.peer_dns_names.push_back(
          escaped(tickloop::detail::lower_case(bytes_of(name.d.dNSName))));
    } else if (name.type == GEN_URI) {
      info.peer_uris.push_back(escaped(bytes_of(name.d.uniformResourceIdentifier)));
    } else if (name.type == GEN_EMAIL) {
      info.peer_emails.push_back(escaped(bytes_of(name.d.rfc822Name)));
    } else if (name.type == GEN_IPADD) {
      const std::string address = address_from(bytes_of(name.d.iPAddress));
      if (!address.empty()) info.peer_ip_addresses.push_back(address);
    }
  }
}

}  // namespace tickloop::tls::detail
