// What the tests of the kv_server program share.
#pragma once

#include "examples/process.hpp"

namespace test {

class KvServer : public testing::Test {
 protected:
  Process server{{"kv_server", "--listen", "0"}};
  const Address address = server.address();
};

/// Writes all of `requests`, and returns what comes back once there are `size` bytes of it.
inline std::string replies_to(Peer& peer, std::string_view requests, std::size_t size) {
  peer.read_until([&] {
    while (const std::size_t count = peer.write(requests)) requests.remove_prefix(count);
    return requests.empty() && peer.received.size() >= size;
  });
  return std::exchange(peer.received, {});
}

inline void expect_replies(Peer& peer, std::string_view requests, const std::string& replies) {
  EXPECT_EQ(replies_to(peer, requests, replies.size()), replies) << requests.substr(0, 100);
}

inline std::string bulk(std::string_view text) {
  return fmt::format("${}\r\n{}\r\n", text.size(), text);
}

/// Writes `requests` on a new connection, and returns all that comes back before the server closes.
inline std::string last_replies(const Address& address, std::string_view requests) {
  Peer peer(address);
  peer.write(requests);
  EXPECT_TRUE(peer.read_until([&] { return peer.ended; })) << requests;
  return peer.received;
}

}  // namespace test
