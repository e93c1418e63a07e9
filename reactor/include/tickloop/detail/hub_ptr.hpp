#pragma once

#include <memory>

namespace tickloop::detail {

class Hub;

/// Closes a server's or client's sockets at once, and frees it when its running handler returns.
struct ReleaseHub {
  void operator()(Hub* hub) const noexcept;
};

using HubPtr = std::unique_ptr<Hub, ReleaseHub>;

}  // namespace tickloop::detail
