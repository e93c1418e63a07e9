#include <tickloop/net/lookup.hpp>

#include "loop/handle_impl.hpp"
#include "net/resolver.hpp"
#include "sys/errors.hpp"
#include "sys/socket_address.hpp"

namespace tickloop {
namespace {

class LookupImpl final : public detail::HandleImpl {
 public:
  LookupImpl(Loop& loop, const Address& address,
             Callback<void(std::vector<Address>, std::error_code)> callback)
      : request_(detail::Core::of(loop), address,
                 [callback = std::move(callback)](detail::Resolution result) {
                   callback(std::move(result.addresses),
                            result.error ? result.error->code() : std::error_code());
                 }) {}

 private:
  // The request runs its callback from the stack, so it can simply be destroyed with us.
  void on_release() noexcept override {}

  detail::ResolveRequest request_;
};

}  // namespace

Lookup::Lookup(Loop& loop, const Address& address,
               Callback<void(std::vector<Address>, std::error_code)> callback) {
  detail::require_callback(callback);
  detail::require_address(address);
  impl_ = detail::ImplPtr(new LookupImpl(loop, address, std::move(callback)));
}

}  // namespace tickloop
