// Calls the copy of an inline virtual function that was compiled into XGBoost's library.
//
// Some of `GBTree`'s inline functions look up their kernels in registries that are statics of a
// template. A plain `GBTree::PredictLeaf(...)` would compile a second copy of the function into the
// adapter, with second, empty registries.
#pragma once

#include <bit>
#include <cstddef>
#include <type_traits>

#include "src/gbm/gbtree.h"

namespace shardwood::adapter {

extern void* const kGBTreeVtable[] asm("_ZTVN7xgboost3gbm6GBTreeE");

/// Calls `GBTree`'s own override of `function`, which it finds in XGBoost's vtable.
template <typename Result, typename... Parameters>
Result CallUpstream(Result (xgboost::GradientBooster::*function)(Parameters...),
                    xgboost::gbm::GBTree* booster, std::type_identity_t<Parameters>... arguments) {
  // In the Itanium C++ ABI, a pointer to a virtual function begins with its offset in bytes among
  // the slots, plus 1 on x86-64. The slots follow two words of header.
  struct MemberPointer {
    std::size_t offset;
    std::size_t adjustment;
  };
  constexpr std::size_t kHeaderWords = 2;
  auto const slot = std::bit_cast<MemberPointer>(function).offset / sizeof(void*);
  using Function = Result(xgboost::GradientBooster*, Parameters...);
  return reinterpret_cast<Function*>(kGBTreeVtable[kHeaderWords + slot])(booster, arguments...);
}

}  // namespace shardwood::adapter
