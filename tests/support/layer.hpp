// The seam by which one suite of tests runs over plain sockets or over a protocol such as TLS.
#pragma once

#include "support/common.hpp"

namespace test {

/// What a peer speaks over its socket. No call waits. Destroying it ends its stream cleanly.
class Layer {
 public:
  virtual ~Layer() = default;

  /// Takes the handshake as far as it can go. True once it is done.
  virtual bool handshake() = 0;
  /// What was not taken must be offered again.
  virtual std::size_t write(std::string_view bytes) = 0;
  /// As the system call. An end that the protocol did not announce is an error.
  virtual ssize_t read(char* buffer, std::size_t size) = 0;
  /// Ends the stream and then half closes the socket, now or during a later `read`.
  virtual void finish() = 0;
  /// Makes it send nothing more, even when it is destroyed.
  virtual void abandon() = 0;

  // The bytes that have passed through the socket. A FIN counts as one, as it does for TCP.
  std::size_t wire_read = 0;
  std::size_t wire_written = 0;
};

/// It is empty in a plain suite. Linking tls/over_tls.cpp fills it in.
struct Protocol {
  const Encryption* server = nullptr;
  const Encryption* client = nullptr;
  std::unique_ptr<Layer> (*make_layer)(int fd) = nullptr;
};
inline Protocol suite_protocol;

/// These two give `options` with the suite's protocol turned on.
inline ConnectionOptions for_server(ConnectionOptions options = {}) {
  if (options.tls == nullptr) options.tls = suite_protocol.server;
  return options;
}
inline ConnectionOptions for_client(ConnectionOptions options = {}) {
  if (options.tls == nullptr) options.tls = suite_protocol.client;
  return options;
}

}  // namespace test
