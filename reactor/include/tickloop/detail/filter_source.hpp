// How a connection's options can name a TLS context, although the main library knows nothing of
// TLS.
#pragma once

#include <memory>

namespace tickloop::detail {

class LayerFactory;

class FilterSource {
 protected:
  explicit FilterSource(std::shared_ptr<LayerFactory> factory) noexcept
      : factory_(std::move(factory)) {}
  // There is no move, so that a context is never empty.
  FilterSource(const FilterSource&) = default;
  FilterSource& operator=(const FilterSource&) = default;
  ~FilterSource() = default;

 private:
  // This is no member, so that it does not become a public name of `tls::Context`.
  friend const std::shared_ptr<LayerFactory>& factory_of(const FilterSource& source) noexcept {
    return source.factory_;
  }

  std::shared_ptr<LayerFactory> factory_;
};

}  // namespace tickloop::detail
