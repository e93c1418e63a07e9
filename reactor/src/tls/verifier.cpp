#include "tls/verifier.hpp"

#include <algorithm>

#include "tls/engine.hpp"
#include "tls/tickets.hpp"

namespace tickloop::tls::detail {
namespace {

const SSL* connection_of(const X509_STORE_CTX* check) noexcept {
  // The issuer of a revocation list may be verified in a check within the check.
  while (const X509_STORE_CTX* outer = X509_STORE_CTX_get0_parent_ctx(check)) check = outer;
  return static_cast<const SSL*>(
      X509_STORE_CTX_get_ex_data(check, SSL_get_ex_data_X509_STORE_CTX_idx()));
}

/// Calls `ask` with a context in which to search `store`. The result is zero if there is no store.
template <class Ask>
auto ask_store(X509_STORE* store, Ask ask) noexcept {
  const Owned<X509_STORE_CTX> search(store != nullptr ? X509_STORE_CTX_new() : nullptr);
  const bool ready = search && X509_STORE_CTX_init(search.get(), store, nullptr, nullptr) == 1;
  return ready ? ask(search.get()) : decltype(ask(nullptr)){};
}

/// The peer chooses what it sends, so we check the signature, and of one candidate only.
X509* issuer_among(STACK_OF(X509) * sent, X509* certificate) noexcept {
  for (int i = 0; i < sk_X509_num(sent); ++i) {
    X509* candidate = sk_X509_value(sent, i);
    if (X509_check_issued(candidate, certificate) != X509_V_OK) continue;
    return X509_verify(certificate, X509_get0_pubkey(candidate)) == 1 ? candidate : nullptr;
  }
  return nullptr;
}

}  // namespace

Verifier& Verifier::of(const X509_STORE_CTX* check) noexcept {
  return Engine::of(connection_of(check)).verifier();
}

X509_STORE* Verifier::programs_store() const noexcept {
  X509_STORE* store = nullptr;
#ifdef SSL_CTX_get0_verify_cert_store  // The first releases of OpenSSL 3.0 lack it.
  SSL_CTX_get0_verify_cert_store(profiles_->context.get(), &store);
#endif
  return store != nullptr ? store : SSL_CTX_get_cert_store(profiles_->context.get());
}

bool Verifier::stands_alone() const noexcept {
  return profile_->authorities != profiles_->main->authorities;
}

template <class Ask>
auto Verifier::ask_trusted(Ask ask) const noexcept {
  // What the program adds to the store joins the main `ca`, and a store of its own replaces that.
  X509_STORE* theirs = stands_alone() ? nullptr : programs_store();
  const bool replaced = theirs != nullptr && theirs != profiles_->first_store.get();
  const auto answer = ask_store(theirs, ask);
  if (answer || replaced || !profile_->authorities) return answer;
  return ask_store(profile_->authorities->store.get(), ask);
}

int Verifier::find_issuer(X509** issuer, X509* certificate) const noexcept {
  return ask_trusted([&](X509_STORE_CTX* search) {
    return X509_STORE_CTX_get_get_issuer(search)(issuer, search, certificate);
  });
}

/// The main lists hold under every name, along with the name's own.
bool Verifier::collect_our_lists(const X509_NAME* issuer,
                                 STACK_OF(X509_CRL) * found) const noexcept {
  const Profile* main = profiles_->main.get();
  return collect_lists(main->lists, issuer, found) &&
         (profile_ == main || collect_lists(profile_->lists, issuer, found));
}

/// It notes the lists' dates before anything checks them, so none can pass unseen in between.
Owned<STACK_OF(X509_CRL)> Verifier::find_lists(const X509_NAME* issuer) noexcept {
  Owned<STACK_OF(X509_CRL)> found(ask_store(programs_store(), [&](X509_STORE_CTX* search) {
    return X509_STORE_CTX_get_lookup_crls(search)(search, issuer);
  }));
  if (!found) found.reset(sk_X509_CRL_new_null());
  const int theirs = sk_X509_CRL_num(found.get());
  if (!found || !collect_our_lists(issuer, found.get())) return nullptr;
  const std::time_t now = std::time(nullptr);
  for (int i = 0; i < sk_X509_CRL_num(found.get()); ++i) {
    const X509_CRL* list = sk_X509_CRL_value(found.get(), i);
    const std::time_t start = time_of(X509_CRL_get0_lastUpdate(list));
    const std::time_t end = time_of(X509_CRL_get0_nextUpdate(list));
    if (start > now) good_until_ = std::min(good_until_, start);
    if (end >= now) good_until_ = std::min(good_until_, end);
  }
  // OpenSSL would use only the newest. Ours are checked apart, and must not hide the program's.
  while (theirs > 0 && sk_X509_CRL_num(found.get()) > theirs)
    X509_CRL_free(sk_X509_CRL_pop(found.get()));
  return found;
}

Owned<X509_STORE> Verifier::make_store() const noexcept {
  X509_STORE* theirs = programs_store();
  Owned<X509_STORE> owned(X509_STORE_new());
  X509_STORE* store = owned.get();
  if (!owned || theirs == nullptr ||
      X509_STORE_set1_param(store, X509_STORE_get0_param(theirs)) != 1)
    return nullptr;
  // With a main `ca`, the program's store has this flag unless the program has taken it away.
  if (stands_alone() && !profiles_->main->authorities)
    X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
  X509_STORE_set_verify(store, X509_STORE_get_verify(theirs));
  X509_STORE_set_check_issued(store, X509_STORE_get_check_issued(theirs));
  X509_STORE_set_check_revocation(store, X509_STORE_get_check_revocation(theirs));
  X509_STORE_set_get_crl(store, X509_STORE_get_get_crl(theirs));
  X509_STORE_set_check_crl(store, X509_STORE_get_check_crl(theirs));
  X509_STORE_set_cert_crl(store, X509_STORE_get_cert_crl(theirs));
  X509_STORE_set_check_policy(store, X509_STORE_get_check_policy(theirs));
  X509_STORE_set_cleanup(store, X509_STORE_get_cleanup(theirs));
  // Which of these parameters are const depends on the version of OpenSSL.
  X509_STORE_set_get_issuer(store, [](X509** issuer, auto* check, auto* certificate) {
    return of(check).find_issuer(issuer, const_cast<X509*>(certificate));
  });
  X509_STORE_set_lookup_certs(store, [](auto* check, const X509_NAME* subject) {
    return of(check).ask_trusted([&](X509_STORE_CTX* search) {
      Owned<STACK_OF(X509)> found(X509_STORE_CTX_get_lookup_certs(search)(search, subject));
      return sk_X509_num(found.get()) > 0 ? found.release() : nullptr;
    });
  });
  X509_STORE_set_lookup_crls(store, [](auto* check, const X509_NAME* issuer) {
    return of(check).find_lists(issuer).release();
  });
  return owned;
}

bool Verifier::attach(SSL* ssl, const Profile& profile) noexcept {
  profile_ = &profile;
  const bool is_name = profile_ != profiles_->main.get();
  int mode = SSL_get_verify_mode(ssl);
  if (is_name && profile.has_own_ca()) mode = requiring_certificate(mode);
  SSL_set_verify(ssl, mode, on_verdict);
  if (is_name && !stands_alone()) return true;  // The rest is as the main profile left it.
  const Owned<X509_STORE> store = make_store();
  if (!store || SSL_set1_verify_cert_store(ssl, store.get()) != 1) return false;
  if (!profile.authorities) return true;
  // OpenSSL completes our own chain from these, if its file had no intermediates.
  if (SSL_set1_chain_cert_store(ssl, profile.authorities->store.get()) != 1) return false;
  const bool program_has_names =
      sk_X509_NAME_num(SSL_CTX_get_client_CA_list(profiles_->context.get())) > 0;
  if (profiles_->role != Role::server || (program_has_names && !stands_alone())) return true;
  STACK_OF(X509_NAME)* names = SSL_dup_CA_list(profile.authorities->names.get());
  SSL_set_client_CA_list(ssl, names);
  return names != nullptr;
}

/// A chain stops at the first certificate in `ca`, but one above it may be revoked. This adds those
/// that `ca` has or the peer has sent. False if memory runs out.
bool Verifier::extend(STACK_OF(X509) * chain, STACK_OF(X509) * sent) const noexcept {
  constexpr int most_added = 16;  // A peer can make up any number of them.
  const int last = sk_X509_num(chain) - 1;
  for (int i = last; i < std::min(sk_X509_num(chain), last + most_added); ++i) {
    X509* certificate = sk_X509_value(chain, i);
    if (X509_self_signed(certificate, 0) == 1) break;
    X509* found = nullptr;
    const Owned<X509> trusted(find_issuer(&found, certificate) == 1 ? found : nullptr);
    X509* issuer = trusted ? found : issuer_among(sent, certificate);
    if (issuer != nullptr &&
        X509_add_cert(chain, issuer, X509_ADD_FLAG_UP_REF | X509_ADD_FLAG_NO_DUP) != 1)
      return false;
  }
  return true;
}

/// What we ask of a chain once OpenSSL is content with it. Returns `X509_V_OK` or an error.
int Verifier::check_chain(X509_STORE_CTX* check) noexcept {
  const Owned<STACK_OF(X509)> owned(X509_STORE_CTX_get1_chain(check));
  STACK_OF(X509)* chain = owned.get();
  if (!owned) return X509_V_ERR_OUT_OF_MEM;
  for (int i = 0; i < sk_X509_num(chain); ++i)
    good_until_ = std::min(good_until_, time_of(X509_get0_notAfter(sk_X509_value(chain, i))));
  if (profiles_->main->lists.empty() && profile_->lists.empty()) return X509_V_OK;

  if (!extend(chain, X509_STORE_CTX_get0_untrusted(check))) return X509_V_ERR_OUT_OF_MEM;
  // The main lists need not cover the clients of a name that has other authorities.
  const bool required = !stands_alone() || !profile_->lists.empty();
  for (int depth = 0; depth < sk_X509_num(chain); ++depth) {
    X509* certificate = sk_X509_value(chain, depth);
    X509* issuer = sk_X509_value(chain, depth + 1);
    if (depth > 0 && issuer == nullptr && X509_self_signed(certificate, 0) == 1) break;
    const X509_NAME* name = X509_get_issuer_name(certificate);
    const Owned<STACK_OF(X509_CRL)> lists(sk_X509_CRL_new_null());
    if (!find_lists(name) || !lists || !collect_our_lists(name, lists.get()))
      return X509_V_ERR_OUT_OF_MEM;
    const int verdict = check_revocation(lists.get(), certificate, issuer, required && depth == 0);
    if (verdict != X509_V_OK) return verdict;
  }
  return X509_V_OK;
}

/// OpenSSL calls this for each fault, and for each good certificate, with the peer's own last.
int Verifier::on_verdict(int good, X509_STORE_CTX* check) noexcept {
  Verifier& self = of(check);
  const SSL* ssl = connection_of(check);
  if (good == 1 && X509_STORE_CTX_get_error_depth(check) == 0 &&
      X509_STORE_CTX_get0_parent_ctx(check) == nullptr) {
    // A signature that does not match leaves an error in the queue, which would fail the handshake.
    ERR_set_mark();
    int verdict = self.check_chain(check);
    ERR_pop_to_mark();
    if (SSL_is_server(ssl) == 1 && !limit_session(ssl, self.good_until_))
      verdict = X509_V_ERR_OUT_OF_MEM;
    if (verdict != X509_V_OK) X509_STORE_CTX_set_error(check, verdict);
    good = verdict == X509_V_OK ? 1 : 0;
  }
  // The program's callback has the last word, as it would without ours.
  SSL_verify_cb theirs = SSL_CTX_get_verify_callback(self.profiles_->context.get());
  if (theirs == nullptr) theirs = X509_STORE_get_verify_cb(self.programs_store());
  return theirs != nullptr ? theirs(good, check) : good;
}

}  // namespace tickloop::tls::detail
