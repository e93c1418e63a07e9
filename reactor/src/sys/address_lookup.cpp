// Looking up host names.
#include <netdb.h>

#include <algorithm>
#include <cstring>

#include "sys/finally.hpp"
#include "sys/socket_address.hpp"

namespace tickloop {
namespace {

class LookupCategory final : public std::error_category {
 public:
  [[nodiscard]] const char* name() const noexcept override { return "getaddrinfo"; }
  [[nodiscard]] std::string message(int code) const override { return ::gai_strerror(code); }
};

const LookupCategory& lookup_category() {
  // Never destroyed: a look-up's thread may outlive main.
  static const auto* category = new LookupCategory;
  return *category;
}

}  // namespace

std::vector<Address> Address::resolve() const {
  if (family_ != Family::name) return {*this};
  if (text() == "localhost" || text() == "localhost.") {
    return {Address("127.0.0.1:0").with_port(port_), Address("[::1]:0").with_port(port_)};
  }

  addrinfo hints{};
  // Without a type, each address would come once for every type of socket.
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* list = nullptr;
  if (const int code = ::getaddrinfo(text_->c_str(), nullptr, &hints, &list); code != 0) {
    const auto error = code == EAI_SYSTEM ? std::error_code(errno, std::system_category())
                                          : std::error_code(code, lookup_category());
    throw std::system_error(error, "getaddrinfo " + *text_);
  }
  const detail::Finally release([&] { ::freeaddrinfo(list); });

  std::vector<Address> addresses;
  for (const addrinfo* item = list; item != nullptr; item = item->ai_next) {
    detail::SocketAddress found;
    std::memcpy(found.get(), item->ai_addr, std::min(item->ai_addrlen, found.size()));
    addresses.push_back(found.address().with_port(port_));
  }
  return addresses;
}

}  // namespace tickloop
