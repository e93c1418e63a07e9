#include <tickloop/net/handlers.hpp>

namespace tickloop {

std::string_view to_string(CloseReason reason) noexcept {
  switch (reason) {
    // clang-format off
    case CloseReason::closed:          return "closed";
    case CloseReason::peer_closed:     return "closed by the peer";
    case CloseReason::shutdown:        return "server shutdown";
    case CloseReason::aborted:         return "aborted";
    case CloseReason::error:           return "error";
    case CloseReason::idle_timeout:    return "idle timeout";
    case CloseReason::send_timeout:    return "send timeout";
    case CloseReason::linger_timeout:  return "linger timeout";
    case CloseReason::input_overflow:  return "input overflow";
    case CloseReason::output_overflow: return "output overflow";
      // clang-format on
  }
  return "unknown";
}

}  // namespace tickloop
