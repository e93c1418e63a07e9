// Parsing, printing and comparing addresses.
#include <arpa/inet.h>
#include <net/if.h>
#include <sys/un.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <stdexcept>
#include <tickloop/net/address.hpp>
#include <tuple>

#include "sys/text.hpp"

namespace tickloop {
namespace {

using detail::lower_case;
using detail::trimmed;

constexpr std::size_t max_text = 300;  // The longest host name and a port fit in this.

template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number)
                                                                  : std::nullopt;
}

void require(bool condition, const char* cause) {
  if (!condition) throw std::invalid_argument(cause);
}

std::uint16_t parse_port(std::string_view text) {
  require(!text.empty(), "the port is missing; write HOST:PORT");
  const auto port = parse_number<std::uint16_t>(text);
  require(port.has_value(), "the port must be a number from 0 to 65535");
  return *port;
}

}  // namespace

Address::Address(std::string_view text) {
  text = trimmed(text);
  try {
    parse(text);
  } catch (const std::invalid_argument& cause) {
    std::string shown(text.substr(0, 120));
    std::replace_if(
        shown.begin(), shown.end(), [](unsigned char c) { return c < ' '; }, '?');
    throw std::invalid_argument(fmt::format("bad address \"{}\": {}", shown, cause.what()));
  }
}

Address::Address(std::string_view host, std::uint16_t port) {
  host = trimmed(host);
  const bool needs_brackets = host.find(':') != std::string_view::npos && !host.starts_with('[');
  *this = needs_brackets ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
  require(family_ != Family::local, "bad address: a Unix socket has no port");
}

void Address::parse(std::string_view text) {
  require(!text.empty(), "it is empty");
  require(text.size() <= max_text, "it is too long");
  require(text.find('\0') == std::string_view::npos, "it holds a NUL byte");
  const std::size_t first_colon = text.find(':');
  if (first_colon != std::string_view::npos &&
      lower_case(trimmed(text.substr(0, first_colon))) == "unix") {
    const std::string_view name = trimmed(text.substr(first_colon + 1));
    require(!name.empty() && name != "@", "write unix:PATH or unix:@NAME");
    require(name.size() < sizeof(sockaddr_un::sun_path), "a Unix name has at most 107 bytes");
    text_ = std::make_shared<const std::string>(name);
    family_ = Family::local;
    return;
  }
  require(text.find('/') == std::string_view::npos, "write HOST:PORT, or unix:PATH for a file");

  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) {
    const bool only_port = text.find_first_not_of("-0123456789") == std::string_view::npos;
    port_ = parse_port(only_port ? text : "");
    return parse_host("");
  }
  const std::string_view host = trimmed(text.substr(0, colon));
  if (text.starts_with('[')) {
    require(host.ends_with(']'), "write an IPv6 address as [ADDRESS]:PORT");
    parse_ipv6(trimmed(host.substr(1, host.size() - 2)));
  } else {
    require(host.find(':') == std::string_view::npos,
            "an IPv6 address needs brackets, as in [::1]:7000");
    parse_host(host);
  }
  port_ = parse_port(trimmed(text.substr(colon + 1)));
}

void Address::parse_host(std::string_view host) {
  std::string name = host.empty() ? "127.0.0.1" : host == "*" ? "0.0.0.0" : lower_case(host);
  family_ = Family::ipv4;
  if (::inet_pton(AF_INET, name.c_str(), number_.data()) == 1) return;

  // getaddrinfo would take 127.1 or 010.0.0.1 for some other address, without a word.
  in_addr loose{};
  require(name.find_first_not_of("0123456789.") != std::string::npos &&
              ::inet_aton(name.c_str(), &loose) == 0,
          "an IPv4 address is four numbers from 0 to 255, with no leading zeros");
  require(name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") == std::string::npos,
          "a host name holds only letters, digits, dots, hyphens and underscores");
  require(name.size() <= 254, "a host name has at most 254 characters");
  text_ = std::make_shared<const std::string>(std::move(name));
  family_ = Family::name;
}

void Address::parse_ipv6(std::string_view host) {
  const std::size_t percent = host.find('%');
  require(::inet_pton(AF_INET6, std::string(host.substr(0, percent)).c_str(), number_.data()) == 1,
          "what is in the brackets is not an IPv6 address");
  family_ = Family::ipv6;
  if (percent == std::string_view::npos) return;
  const std::string zone(host.substr(percent + 1));
  const auto number = parse_number<std::uint32_t>(zone);
  zone_ = number ? *number : ::if_nametoindex(zone.c_str());
  require(zone_ != 0, "the zone after % is not a network interface");
}

std::string Address::host() const {
  if (family_ != Family::ipv4 && family_ != Family::ipv6) return std::string(text());
  std::array<char, INET6_ADDRSTRLEN> buffer{};
  ::inet_ntop(family_ == Family::ipv4 ? AF_INET : AF_INET6, number_.data(), buffer.data(),
              buffer.size());
  return zone_ == 0 ? buffer.data() : fmt::format("{}%{}", buffer.data(), zone_);
}

Address Address::with_port(std::uint16_t port) const noexcept {
  Address result = *this;
  if (family_ != Family::none && family_ != Family::local) result.port_ = port;
  return result;
}

Address Address::unmapped() const noexcept {
  constexpr std::array<std::uint8_t, 12> prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  if (family_ != Family::ipv6 || !std::equal(prefix.begin(), prefix.end(), number_.begin()))
    return *this;
  Address result;
  result.family_ = Family::ipv4;
  result.port_ = port_;
  std::copy(number_.begin() + prefix.size(), number_.end(), result.number_.begin());
  return result;
}

std::strong_ordering operator<=>(const Address& a, const Address& b) noexcept {
  return std::tuple(a.family_, a.number_, a.zone_, a.text(), a.port_) <=>
         std::tuple(b.family_, b.number_, b.zone_, b.text(), b.port_);
}

std::string to_string(const Address& address) {
  if (address.family() == Address::Family::none) return {};
  if (address.family() == Address::Family::local) return "unix:" + address.host();
  if (address.family() == Address::Family::ipv6) {
    return fmt::format("[{}]:{}", address.host(), address.port());
  }
  return fmt::format("{}:{}", address.host(), address.port());
}

}  // namespace tickloop

std::size_t std::hash<tickloop::Address>::operator()(
    const tickloop::Address& address) const noexcept {
  const std::string_view number(reinterpret_cast<const char*>(address.number_.data()),
                                address.number_.size());
  return std::hash<std::string_view>()(address.text_ ? address.text() : number) * 65537 +
         address.port_;
}
