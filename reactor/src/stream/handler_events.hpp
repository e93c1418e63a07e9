// Passes a stream's events on to a program's `Handlers`, and stands in for those that it left out.
#pragma once

#include <utility>

#include "stream/stream.hpp"
#include "stream/stream_events.hpp"

namespace tickloop::detail {

class HandlerEvents final : public StreamEvents {
 public:
  explicit HandlerEvents(Handlers handlers) noexcept : handlers_(std::move(handlers)) {}

  void on_open(Stream& stream) override {
    if (handlers_.on_open) handlers_.on_open(stream);
  }
  void on_data(Stream& stream, Input& input) override {
    if (handlers_.on_data) return handlers_.on_data(stream, input);
    input.take_all();
  }
  void on_end(Stream& stream, Input& input) override {
    if (!handlers_.on_end) return stream.close_for_peer();
    try {
      handlers_.on_end(stream, input);
    } catch (...) {
      stream.abort();  // No other handler is to come that could finish the reply and close.
      throw;
    }
    input.take_all();
  }
  void on_drain(Stream& stream) override {
    if (handlers_.on_drain) handlers_.on_drain(stream);
  }
  void on_heartbeat(Stream& stream) override {
    if (handlers_.on_heartbeat) handlers_.on_heartbeat(stream);
  }
  void on_close(Stream& stream, CloseReason reason, std::error_code error) override {
    if (handlers_.on_close) handlers_.on_close(stream, reason, error);
  }
  [[nodiscard]] bool uses_drains() const noexcept override {
    return static_cast<bool>(handlers_.on_drain);
  }
  [[nodiscard]] bool uses_heartbeats() const noexcept override {
    return static_cast<bool>(handlers_.on_heartbeat);
  }

  [[nodiscard]] const auto& error_handler() const noexcept { return handlers_.on_error; }

 private:
  Handlers handlers_;
};

}  // namespace tickloop::detail
