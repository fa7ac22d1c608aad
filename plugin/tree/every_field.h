// Fills a struct by naming its fields, as designated initialisers do, except that leaving out a
// field is a compile error:
//
//   auto point = WithEveryField<Point>(Set<&Point::x>(1), Set<&Point::y>(2));
#pragma once

#include <cstddef>
#include <utility>

namespace shardwood {

namespace detail {

/// Converts to any type. It is never evaluated.
struct AnyValue {
  template <typename T>
  operator T() const;
};

}  // namespace detail

/// How many fields and direct base classes an aggregate has: the most values that its braces take.
template <typename Struct, typename... Values>
consteval std::size_t CountFields() {
  if constexpr (requires { Struct{Values{}..., detail::AnyValue{}}; }) {
    return CountFields<Struct, Values..., detail::AnyValue>();
  } else {
    return sizeof...(Values);
  }
}

/// An argument of `WithEveryField`.
template <auto kField, typename Value>
auto Set(Value value) {
  return [value = std::move(value)](auto& out) mutable { out.*kField = std::move(value); };
}

template <typename Struct, typename... Setters>
Struct WithEveryField(Setters... setters) {
  static_assert(sizeof...(Setters) == CountFields<Struct>(), "Each field needs one Set<>.");
  struct NoFieldIsSetTwice : Setters... {};  // A class cannot have the same base twice.
  Struct result{};
  (setters(result), ...);
  return result;
}

}  // namespace shardwood
