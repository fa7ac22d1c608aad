// The kernels for exact SHAP values. Read the formula in shap_plan.h first.
//
// Every row takes the same steps, whichever way it goes at the splits. A tile of 32 rows can
// therefore move in lockstep, as the lanes of a warp or of the CPU's vector registers. Terms are
// summed in fixed point, so that the order of the additions does not matter.
//
// Let a_i(t) = (o_i - z_i) / F_i(t), and let P(t) be the product of F over all features of a path.
// A leaf then contributes the integral of a_i v P to feature i. We sum this by edges, not by
// leaves:
// - An edge changes the a of its feature by some d(t), for all leaves below it alike.
// - Let H(t) be the sum of v P over those leaves. The edge contributes the integral of d H to its
//   feature.
// - For each edge above it that has another feature and the change d', it contributes the integral
//   of d d' H to the interaction of the two features.
#include <algorithm>

#include "predict/scratch.h"
#include "predict/shap/shap.h"
#include "runtime/buffer.h"
#include "runtime/team.h"

namespace shardwood::predict {
namespace {

/// The rows in a full tile: one for each lane of a warp.
constexpr std::size_t kTile = 32;

/// One level of a traversal's stack: what it saves at a split while it visits the nodes below. The
/// last index is the row of the tile.
struct Frame {
  float product[kPoints][kTile];  ///< P down to the split, times the quadrature weight.
  float sum[kPoints][kTile];      ///< The left child's H, saved while the right child is visited.
  float change[kPoints][kTile];   ///< The d of the edge taken. Only for interactions.
  std::uint32_t passes[kTile];    ///< The feature's o, including the edge taken, as a mask.
  std::uint32_t feature[kTile];   ///< The split's feature. Only for interactions.
};

/// What an edge does at the quadrature point `t`: the ratio by which it multiplies P, and its d.
/// There are three kinds of row:
/// - "pass": it follows the path at this split and at all above on the same feature, so o is 1.
/// - "fail": it has followed those above, but not this one, so o drops from 1 to 0.
/// - It has left the path at one of those above. Its ratio is the edge's fraction and its d is 0,
///   so nothing needs to be computed here.
struct EdgeEffect {
  float pass_ratio;
  float fail_ratio;
  float pass_change;
  float fail_change;

  /// `inverse_rest` is 1 / (1 - t), which is -a for o = 0. A caller that needs only the ratios
  /// passes false for `with_changes`, which saves a division.
  SHARDWOOD_HD EdgeEffect(Step const& step, float t, float inverse_rest, bool with_changes) {
    float const z = step.share;
    float const passing = z + (1 - z) * t;  // F with this edge, for o = 1.
    float const before = step.earlier_share;
    // 1 / F without this edge, for o = 1.
    float const inverse = step.earlier < 0 ? 1 : 1 / (before + (1 - before) * t);
    pass_ratio = passing * inverse;
    fail_ratio = z * (1 - t) * inverse;
    pass_change = with_changes ? (1 - z) / passing - (1 - before) * inverse : 0;
    fail_change = -inverse_rest - (1 - before) * inverse;
  }
};

/// Indexes arrays that are stored as [tile][item][row of the tile], so that neighbouring lanes read
/// neighbouring addresses.
struct Tiling {
  std::size_t n_rows;
  std::size_t width;  ///< Rows in each tile.

  [[nodiscard]] SHARDWOOD_HD std::size_t Tiles() const { return DivRoundUp(n_rows, width); }
  [[nodiscard]] SHARDWOOD_HD std::size_t At(std::size_t row, std::size_t n_items,
                                            std::size_t item) const {
    return (row / width * n_items + item) * width + row % width;
  }
};

/// Takes all traversals for all rows. A team (a warp, or a CPU thread) has one stack and works on
/// one tile at a time.
template <bool kInteractions>
struct TraverseTiles {
  ShapView model;
  Tiling tiling;
  /// A tile's traversals are divided into this many slices, which different teams may take. That
  /// fills a GPU when the rows are few. On the CPU it is 1.
  std::size_t n_slices;
  std::size_t n_teams;
  float const* values;  ///< Tiled. The items are [feature].
  /// Tiled. The items are [output][feature], or [output][feature][feature] for interactions. There,
  /// the diagonal holds each feature's whole contribution.
  std::int64_t* sums;
  Frame* stacks;  ///< [team][level]

  template <typename Team>
  SHARDWOOD_HD void operator()(Team, std::size_t team) const {
    for (auto task = team; task < tiling.Tiles() * n_slices; task += n_teams) {
      auto const row = task % tiling.Tiles() * tiling.width + Team::Lane();
      if (row >= tiling.n_rows || Team::Lane() >= tiling.width) continue;
      for (auto i = task / tiling.Tiles(); i < model.n_traversals; i += n_slices) {
        Traverse<Team>(model.traversals[i], row, stacks + team * model.depth);
      }
    }
  }

  /// Takes one traversal. On a GPU each lane has the one row `row`, and the loops over `i` run
  /// once. A CPU thread has all rows of the tile from `row` on, and the compiler vectorises those
  /// loops.
  template <typename Team>
  SHARDWOOD_HD void Traverse(Traversal const traversal, std::size_t row, Frame* stack) const {
    constexpr auto kRows = kTile / Team::kSize;
    auto const n = kRows == 1 ? 1 : std::min(+kRows, tiling.n_rows - row);
    auto const lane = Team::Lane();
    auto const forest = model.forest;
    std::size_t const n_features = forest.n_features;
    auto const n_cells = kInteractions ? n_features * n_features : n_features;
    auto const width = tiling.width;
    auto const* const row_values = values + tiling.At(row, n_features, 0);
    auto* const row_sums =
        sums + tiling.At(row, forest.n_outputs * n_cells, traversal.output * n_cells);
    // Adds a term of each row to one cell of its sums. On a GPU, other teams may share the tile.
    auto const credit = [=](std::size_t cell, float const* terms) {
      auto* const target = row_sums + cell * width;
      for (std::size_t i = 0; i < n; ++i) {
        auto const term = static_cast<std::int64_t>(terms[i]);
        if constexpr (Team::kSize == 1) {
          target[i] += term;
        } else if (term != 0) {
          AtomicAdd(target + i, term);
        }
      }
    };

    float inverse_rest[kPoints];
    float product[kPoints][kRows];  // P down to the current split, times the quadrature weight.
    float sum[kPoints][kRows];      // The H of the current split's children visited so far.
    for (int q = 0; q < kPoints; ++q) {
      inverse_rest[q] = 1 / (1 - traversal.points[q]);
      for (std::size_t i = 0; i < n; ++i) product[q][i] = traversal.weights[q], sum[q][i] = 0;
    }

    for (auto index = traversal.first_step; index < traversal.end_step; ++index) {
      Step const step = model.steps[index];
      Node const split = forest.nodes[step.split];
      auto& frame = stack[step.level];
      std::uint32_t passed[kRows];  // The feature's o before this edge, as a mask.
      std::uint32_t passes[kRows];  // Its o including this edge.
      auto const* const column = row_values + split.feature * width;
      for (std::size_t i = 0; i < n; ++i) {
        passed[i] = step.earlier < 0 ? ~0U : stack[step.earlier].passes[lane + i];
      }
      for (std::size_t i = 0; i < n; ++i) {
        passes[i] = passed[i] & MaskOf(GoesRight(forest, split, column[i]) == step.side);
      }
      auto const ratio = [&](EdgeEffect const& effect, std::size_t i) {
        return Select(passes[i], effect.pass_ratio,
                      Select(passed[i], effect.fail_ratio, step.fraction));
      };
      auto const change = [&](EdgeEffect const& effect, std::size_t i) {
        return Select(passes[i], effect.pass_change, Select(passed[i], effect.fail_change, 0.0F));
      };

      // Going down: save the state at this split, and extend the product by the edge.
      if (step.kind == Step::kDown) {
        for (std::size_t i = 0; i < n; ++i) frame.passes[lane + i] = passes[i];
        if (kInteractions) frame.feature[lane] = split.feature;
        for (int q = 0; q < kPoints; ++q) {
          EdgeEffect const effect{step, traversal.points[q], inverse_rest[q], kInteractions};
          for (std::size_t i = 0; i < n; ++i) {
            frame.product[q][lane + i] = product[q][i];
            if (step.side == 1) frame.sum[q][lane + i] = sum[q][i];
            if (kInteractions) frame.change[q][lane + i] = change(effect, i);
            product[q][i] *= ratio(effect, i);
            sum[q][i] = 0;
          }
        }
        continue;
      }

      // At a leaf or going up: the H below the edge is now complete, so its terms can be credited.
      float leaf = 0;
      if (step.kind == Step::kLeaf) {
        leaf = forest.nodes[split.left + step.side].value;
        if (traversal.has_vectors) leaf = LeafVector(forest, leaf)[traversal.output];
        leaf = static_cast<float>(leaf * traversal.factor);
      }
      float terms[kPoints][kRows];  // d H at each point. Their sum is the integral.
      for (int q = 0; q < kPoints; ++q) {
        EdgeEffect const effect{step, traversal.points[q], inverse_rest[q], true};
        if (step.kind == Step::kLeaf) {
          for (std::size_t i = 0; i < n; ++i) {
            float const below = product[q][i] * ratio(effect, i) * leaf;
            terms[q][i] = below * change(effect, i);
            sum[q][i] += below;
          }
          continue;
        }
        for (std::size_t i = 0; i < n; ++i) {
          terms[q][i] = sum[q][i] * change(effect, i);
          product[q][i] = frame.product[q][lane + i];
          if (step.side == 1) sum[q][i] += frame.sum[q][lane + i];
        }
      }

      static_assert(kPoints == 4);
      float integrals[kRows];
      for (std::size_t i = 0; i < n; ++i) {
        integrals[i] = (terms[0][i] + terms[1][i]) + (terms[2][i] + terms[3][i]);
      }
      credit(split.feature * (kInteractions ? n_features + 1 : 1), integrals);
      // Pair this edge with each edge above it.
      for (std::uint32_t level = 0; kInteractions && level < step.level; ++level) {
        auto const& above = stack[level];
        if (above.feature[lane] == split.feature) continue;
        for (std::size_t i = 0; i < n; ++i) {
          auto const pair = [&](int q) { return terms[q][i] * above.change[q][lane + i]; };
          integrals[i] = (pair(0) + pair(1)) + (pair(2) + pair(3));
        }
        credit(split.feature * n_features + above.feature[lane], integrals);
      }
    }
  }
};

/// Copies the rows, dense or sparse, into tiles.
struct CopyToTiles {
  RawView rows;
  Tiling tiling;
  std::size_t n_features;
  float* values;

  SHARDWOOD_HD void operator()(std::size_t i) const {
    auto const row = i / n_features;
    auto const feature = static_cast<std::uint32_t>(i % n_features);
    values[tiling.At(row, n_features, feature)] = rows.At(row, feature);
  }
};

/// Turns the fixed-point sums into the result. Item `i` counts through [row][output][feature], and
/// writes that feature's contribution, or its line of the interaction matrix.
struct WriteResults {
  Tiling tiling;
  std::size_t n_features;
  std::size_t n_outputs;
  bool interactions;
  double unit;
  std::int64_t const* sums;
  float* out;

  SHARDWOOD_HD void operator()(std::size_t i) const {
    auto const feature = i % n_features;
    auto const n_cells = interactions ? n_features * n_features : n_features;
    auto const block = i / n_features;
    auto const* const output_sums =
        sums + tiling.At(block / n_outputs, n_outputs * n_cells, block % n_outputs * n_cells);
    auto const sum = [&](std::size_t cell) { return output_sums[cell * tiling.width]; };
    auto* const result = out + block * ShapValuesPerOutput(n_features, interactions);
    if (!interactions) {
      result[feature] = static_cast<float>(static_cast<double>(sum(feature)) * unit);
      return;
    }
    // A pair's sum lies in two cells, depending on which feature was split on first. Each of the
    // two features gets half of it, and the diagonal gets what is left of the feature's
    // contribution. `rest` is kept doubled, so that it stays an integer.
    auto* const line = result + feature * (n_features + 1);
    auto rest = 2 * sum(feature * (n_features + 1));
    for (std::size_t other = 0; other < n_features; ++other) {
      if (other == feature) continue;
      auto const both = sum(feature * n_features + other) + sum(other * n_features + feature);
      line[other] = static_cast<float>(static_cast<double>(both) * (unit / 2));
      rest -= both;
    }
    line[feature] = static_cast<float>(static_cast<double>(rest) * (unit / 2));
  }
};

}  // namespace

void ComputeShap(Stream& stream, ShapView const& model, RawView const& rows, bool interactions,
                 float* out) {
  constexpr std::size_t kWarps = 16384;  // A few times what a large GPU runs at once.
  constexpr std::size_t kMaxStackBytes = std::size_t{256} << 20;
  ZeroShapValues(stream, model.forest, rows.n_rows, interactions, out);
  if (model.n_traversals == 0 || rows.n_rows == 0) return;
  std::size_t const n_features = model.forest.n_features;
  std::size_t const n_outputs = model.forest.n_outputs;
  Tiling const tiling{rows.n_rows, std::min(rows.n_rows, +kTile)};
  Buffer<float> const values{stream, tiling.Tiles() * tiling.width * n_features};
  auto const sums = Buffer<std::int64_t>::Zeros(
      stream, values.Size() * n_outputs * (interactions ? n_features : 1));
  ForEach(stream, rows.n_rows * n_features, CopyToTiles{rows, tiling, n_features, values.Data()});

  auto const n_slices =
      stream.IsGpu() ? std::clamp<std::size_t>(kWarps / tiling.Tiles(), 1, model.n_traversals) : 1;
  auto const team_bytes = model.depth * sizeof(Frame);
  auto const most_teams =
      std::min<std::size_t>(tiling.Tiles() * n_slices, stream.IsGpu() ? kWarps : CpuThreads());
  auto const n_teams = DivRoundUp(
      ScratchBytes(stream.GetDevice(), std::min(kMaxStackBytes, most_teams * team_bytes)),
      team_bytes);
  Buffer<Frame> const stacks{stream, n_teams * model.depth};
  auto const traverse = [&]<bool kInteractions>(std::bool_constant<kInteractions>) {
    ForEachTeam(stream, n_teams,
                TraverseTiles<kInteractions>{model, tiling, n_slices, n_teams, values.Data(),
                                             sums.Data(), stacks.Data()});
  };
  interactions ? traverse(std::true_type{}) : traverse(std::false_type{});
  ForEach(stream, rows.n_rows * n_outputs * n_features,
          WriteResults{tiling, n_features, n_outputs, interactions, model.unit, sums.Data(), out});
}

}  // namespace shardwood::predict
