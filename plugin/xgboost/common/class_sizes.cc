// Checks that an XGBoost which Shardwood has not been tested with lays out its classes as our
// headers do. Python calls this in a trial process before it trusts such a build.
#include <malloc.h>
#include <xgboost/c_api.h>
#include <xgboost/gbm.h>
#include <xgboost/tree_model.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <vector>

#include "runtime/error.h"
#include "src/data/proxy_dmatrix.h"
#include "src/gbm/gbtree.h"
#include "xgboost/common/booster_factory.h"
#include "xgboost/common/c_api.h"

namespace shardwood::adapter {
namespace {

/// The size of the heap blocks that `make` returns. A block that is reused can be larger than was
/// asked for, so this takes the smallest of several.
template <typename Make>
std::size_t BlockSize(Make const& make) {
  constexpr int kBlocks = 64;
  std::vector<std::shared_ptr<void>> blocks;
  std::size_t smallest = SIZE_MAX;
  for (int i = 0; i < kBlocks; ++i) {
    smallest = std::min(smallest, malloc_usable_size(blocks.emplace_back(make()).get()));
  }
  return smallest;
}

/// `make` has XGBoost's own code allocate a `T`. No symbol records the size of a class, so the
/// allocator is asked, which can tell sizes apart to 16 bytes.
template <typename T, typename Make>
void CheckSize(char const* name, Make const& make) {
  auto const ours = BlockSize([] {
    return std::shared_ptr<void>{std::malloc(sizeof(T)), [](void* block) { std::free(block); }};
  });
  if (auto const theirs = BlockSize(make); theirs != ours) {
    Fail("This XGBoost's ", name, " takes ", theirs, " bytes, but Shardwood expects ", ours, ".");
  }
}

}  // namespace

XGB_DLL int ShardwoodCheckClassSizes() {
  return Guarded([] {
    xgboost::Context const ctx;
    release::ModelShape const shape;
    CheckSize<xgboost::gbm::GBTree>("GBTree", [&] { return MakeUpstreamBooster(&shape, &ctx); });
    CheckSize<xgboost::data::DMatrixProxy>("DMatrixProxy", [] {
      DMatrixHandle handle = nullptr;
      if (XGProxyDMatrixCreate(&handle) != 0) Fail(XGBGetLastError());
      auto proxy = *static_cast<std::shared_ptr<xgboost::DMatrix>*>(handle);
      XGDMatrixFree(handle);
      return proxy;
    });
    // `Copy` reads the tree that it is given, so a mismatch may end the trial process here.
    xgboost::RegTree const tree;
    CheckSize<xgboost::RegTree>("RegTree",
                                [&] { return std::unique_ptr<xgboost::RegTree>{tree.Copy()}; });
  });
}

}  // namespace shardwood::adapter
