// Where to listen, connect or send.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <tickloop/detail/format.hpp>
#include <vector>

namespace tickloop {

namespace detail {
class SocketAddress;
}  // namespace detail

/// One of `127.0.0.1:7000`, `[::1]:7000`, `[fe80::1%eth0]:7000`, `example.com:7000`, `unix:/path`
/// and `unix:@abstract`. `7000` and `:7000` mean 127.0.0.1; `*:7000` means 0.0.0.0. Spaces around
/// it and letter case do not matter, except within a Unix name. Parsing never looks a name up.
/// A plain value: any thread. Printable with fmt, and a key for maps. What returns a string or a
/// vector may throw `std::bad_alloc`.
class Address {
 public:
  /// The kinds of address.
  enum class Family : std::uint8_t {
    none,   ///< Default-constructed.
    ipv4,   ///< A number and a port.
    ipv6,   ///< A number, perhaps a zone, and a port.
    name,   ///< A host name and a port.
    local,  ///< A Unix socket.
  };

  /// No address.
  Address() noexcept = default;
  /// Parses `text`. Throws `std::invalid_argument`, naming the cause.
  Address(std::string_view text);
  /// The same.
  Address(const std::string& text) : Address(std::string_view(text)) {}
  /// The same.
  Address(const char* text) : Address(std::string_view(text != nullptr ? text : "")) {}
  /// Refused, so that the port 0 is not taken for a null pointer: write "0".
  Address(std::nullptr_t) = delete;
  /// A host, with or without an IPv6 number's brackets, and a port. Throws the same.
  Address(std::string_view host, std::uint16_t port);

  /// Which kind it is.
  [[nodiscard]] Family family() const noexcept { return family_; }
  /// The number without brackets, the host name, or a Unix socket's path or `@name`.
  [[nodiscard]] std::string host() const;
  /// The port, or zero if it has none.
  [[nodiscard]] std::uint16_t port() const noexcept { return port_; }
  /// The same host with another port. An address that has no port is returned as it is.
  [[nodiscard]] Address with_port(std::uint16_t port) const noexcept;
  /// `[::ffff:1.2.3.4]:80` as `1.2.3.4:80`, which is how an IPv6 socket sees an IPv4 peer. Any
  /// other address is returned as it is.
  [[nodiscard]] Address unmapped() const noexcept;

  /// The numeric addresses of a name, best first; or else just this one. It blocks while it looks
  /// the name up, but `localhost` needs no look-up. Throws `std::system_error`.
  [[nodiscard]] std::vector<Address> resolve() const;

  /// Addresses are equal if they print alike.
  friend bool operator==(const Address& a, const Address& b) noexcept {
    return a.family_ == b.family_ && a.port_ == b.port_ && a.number_ == b.number_ &&
           a.zone_ == b.zone_ && a.text() == b.text();
  }
  /// An order for maps.
  friend std::strong_ordering operator<=>(const Address& a, const Address& b) noexcept;

 private:
  friend detail::SocketAddress;
  friend std::hash<Address>;

  void parse(std::string_view text);
  void parse_host(std::string_view host);
  void parse_ipv6(std::string_view host);
  [[nodiscard]] std::string_view text() const noexcept {
    return text_ ? *text_ : std::string_view();
  }

  std::shared_ptr<const std::string> text_;  // Only a name or a Unix socket has this.
  std::array<std::uint8_t, 16> number_{};
  std::uint32_t zone_ = 0;
  std::uint16_t port_ = 0;
  Family family_ = Family::none;
};

/// The text that parses back to it. An unnamed Unix peer is `unix:`, and no address is empty.
[[nodiscard]] std::string to_string(const Address& address);

}  // namespace tickloop

template <>
struct std::hash<tickloop::Address> {
  std::size_t operator()(const tickloop::Address& address) const noexcept;
};

template <>
struct fmt::formatter<tickloop::Address> : tickloop::detail::TextFormatter {};
