// Read by clang-tidy before each source. XGBoost's json.h uses std::vector<Json> while Json is
// incomplete, which Clang accepts only if the vector's members are not constexpr.
#pragma GCC system_header
#include <memory>
#include <string>
#pragma push_macro("_GLIBCXX20_CONSTEXPR")
#undef _GLIBCXX20_CONSTEXPR
#define _GLIBCXX20_CONSTEXPR
#define __fill_a1 __fill_bits
#include <vector>
#undef __fill_a1
#pragma pop_macro("_GLIBCXX20_CONSTEXPR")
