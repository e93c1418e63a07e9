// What a descriptor is watched for, and what it is ready for.
#pragma once

#include <cstdint>

namespace tickloop {

/// A set of flags: combine them with `|`, and test one with `if (ready & Io::read)`.
/// A plain value: any thread. Never throws.
class Io {
 public:
  static const Io none;    ///< The empty set. It pauses a watcher.
  static const Io read;    ///< A read would not block.
  static const Io write;   ///< A write would not block.
  static const Io error;   ///< An error is pending. Reported whether asked for or not.
  static const Io hangup;  ///< The other end is gone. Reported whether asked for or not.

  /// The empty set.
  constexpr Io() noexcept = default;

  /// Whether any flag is set.
  constexpr explicit operator bool() const noexcept { return bits_ != 0; }

  /// The flags in either set.
  friend constexpr Io operator|(Io a, Io b) noexcept { return Io(a.bits_ | b.bits_); }
  /// The flags in both sets.
  friend constexpr Io operator&(Io a, Io b) noexcept { return Io(a.bits_ & b.bits_); }
  /// All the other flags.
  friend constexpr Io operator~(Io a) noexcept { return Io(a.bits_ ^ 15); }
  /// Adds flags.
  constexpr Io& operator|=(Io other) noexcept { return *this = *this | other; }
  /// Keeps only the flags in `other`.
  constexpr Io& operator&=(Io other) noexcept { return *this = *this & other; }
  /// Sets are equal if they hold the same flags.
  friend constexpr bool operator==(Io, Io) noexcept = default;

 private:
  constexpr explicit Io(int bits) noexcept : bits_(static_cast<std::uint8_t>(bits)) {}

  std::uint8_t bits_ = 0;
};

inline constexpr Io Io::none{0};
inline constexpr Io Io::read{1};
inline constexpr Io Io::write{2};
inline constexpr Io Io::error{4};
inline constexpr Io Io::hangup{8};

}  // namespace tickloop
