// How a connection's options can name a TLS context, although the main library knows nothing of
// TLS.
#pragma once

#include <memory>

namespace tickloop::detail {

class FilterFactory;

class FilterSource {
 public:
  /// For the library.
  [[nodiscard]] const std::shared_ptr<FilterFactory>& factory() const noexcept { return factory_; }

 protected:
  explicit FilterSource(std::shared_ptr<FilterFactory> factory) noexcept
      : factory_(std::move(factory)) {}
  // There is no move, so that a context is never empty.
  FilterSource(const FilterSource&) = default;
  FilterSource& operator=(const FilterSource&) = default;
  ~FilterSource() = default;

 private:
  std::shared_ptr<FilterFactory> factory_;
};

}  // namespace tickloop::detail
