// A program that includes only one small header may have names of its own that the rest of the
// library also has. It compiled against release 0.1, so a header must not gain such a name.
#include <tickloop/net/input.hpp>
using namespace tickloop;

namespace detail {
bool is_whole(Input& in) { return in.take_line().has_value(); }
}  // namespace detail
bool parse(Input& in) { return detail::is_whole(in); }

#include <tickloop/net/connection.hpp>
#include <tickloop/net/handlers.hpp>

struct Loop {};
struct InputAccess {};
bool greet(Connection& peer, Loop /*own*/, InputAccess /*own*/) { return peer.send("hello\n"); }
