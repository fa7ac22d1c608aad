// The rules of tree growth on which XGBoost's releases disagree. Each adapter names its release's.
#pragma once

namespace shardwood {

/// The defaults are the rules of XGBoost 3.4.
struct TreeRules {
  /// Order a feature's categories by -G/H, not by the regularised leaf weight.
  bool unregularised_category_order = false;
};

}  // namespace shardwood
