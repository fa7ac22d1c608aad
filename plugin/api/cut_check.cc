#include "api/cut_check.h"

#include <algorithm>
#include <iomanip>
#include <optional>
#include <span>
#include <sstream>
#include <string>

#include "api/services.h"
#include "data/bins/bins.h"
#include "runtime/error.h"

namespace shardwood::api {
namespace {

using predict::SourceNode;

thread_local int open_evaluations = 0;

/// A split that a matrix's bins cannot answer.
struct Misfit {
  int tree;
  SourceNode node;

  [[nodiscard]] std::string Describe(char const* matrix) const {
    std::ostringstream text;
    text << "Tree " << tree << " splits feature " << node.feature;
    if (node.categorical) {
      text << " by category, but this " << matrix
           << " has binned it as a number. Pass feature_types to its constructor.";
    } else {
      text << " at " << std::setprecision(9) << node.threshold
           << ", which is not one of the cuts of this " << matrix
           << ", so its bins cannot tell the two sides apart.";
    }
    return text.str();
  }
};

bool Suits(Cuts const& cuts, std::span<std::uint8_t const> categorical, SourceNode const& split) {
  auto const feature = split.feature;
  if (feature >= cuts.Features() || categorical[feature] != 0) return true;
  if (split.categorical) return false;
  auto const* const own = cuts.values.data() + cuts.starts[feature];
  return split.threshold == -kInfinity ||
         std::binary_search(own, own + cuts.Bins(feature), split.threshold);
}

std::optional<Misfit> FindMisfit(Cuts const& cuts, std::span<std::uint8_t const> categorical,
                                 ModelView const& model, int begin, int end) {
  std::vector<SourceNode> nodes;
  for (auto tree = begin; tree < end; ++tree) {
    model.ReadTree(tree, &nodes);
    for (std::vector<int> open{0}; !open.empty();) {
      auto const& node = nodes[open.back()];
      open.pop_back();
      if (node.left < 0) continue;
      if (!Suits(cuts, categorical, node)) return Misfit{tree, node};
      open.insert(open.end(), {node.left, node.right});
    }
  }
  return std::nullopt;
}

}  // namespace

void CheckSplitsLieOnCuts(FeatureSummary const* bins, ModelView const& model, int begin, int end) {
  if (bins == nullptr) return;
  auto const misfit = FindMisfit(bins->cuts, bins->categorical, model, begin, end);
  if (!misfit) return;
  Fail(misfit->Describe("ShardedDMatrix"),
       misfit->node.categorical
           ? ""
           : " Give it keep_values=True, or use a DMatrix or inplace_predict. Bins answer only a "
             "model whose trees were all trained on the same matrix, or on the one that is its "
             "ref=.");
}

EvaluationScope::EvaluationScope() { ++open_evaluations; }

EvaluationScope::~EvaluationScope() { --open_evaluations; }

void QuantileCutCheck::Check(std::shared_ptr<ShardedMatrix> const& matrix,
                             OpenRows const& open_rows, ModelView const& model, TreeSelection trees,
                             bool may_refuse) {
  std::scoped_lock const lock{mutex_};
  if (!entries_.contains(matrix)) {
    std::erase_if(entries_, [](auto const& entry) { return entry.first.expired(); });
    constexpr int kAnyMaxBin = 0;
    auto const rows = open_rows();
    entries_.emplace(matrix, Entry{rows->ExistingCuts(kAnyMaxBin), rows->Categorical()});
  }
  auto& entry = entries_.at(matrix);
  if (entry.has_warned) return;
  auto const misfit = FindMisfit(entry.cuts, entry.categorical, model,
                                 std::max(trees.begin, entry.n_trees), trees.end);
  if (!misfit) {
    if (trees.begin <= entry.n_trees) entry.n_trees = std::max(entry.n_trees, trees.end);
    return;
  }
  auto message = misfit->Describe("QuantileDMatrix");
  if (!misfit->node.categorical) {
    message +=
        " Put these rows in a DMatrix. A QuantileDMatrix has the model's cuts only if the model "
        "was trained on it, or on the QuantileDMatrix that is its ref=.";
  }
  if (may_refuse && open_evaluations == 0) Fail(message);
  entry.has_warned = true;
  Warn("Predictions and metrics on this matrix are only approximate. " + message);
}

void QuantileCutCheck::Clear() {
  std::scoped_lock const lock{mutex_};
  entries_.clear();
}

}  // namespace shardwood::api
