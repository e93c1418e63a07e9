// TLS echo servers. Each takes one PEM file that holds its certificate and its key.
#pragma once

#include "subjects/subjects.hpp"

namespace bench {

/// They call `tick` from a timer that repeats each millisecond, unless it is empty.
std::unique_ptr<SocketServer> our_tls_echo(const std::string& pem, std::function<void()> tick);
std::unique_ptr<SocketServer> asio_tls_echo(const std::string& pem, std::function<void()> tick);

}  // namespace bench
