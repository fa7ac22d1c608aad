// shap_plan.h gives the formula. Every row takes the same tour, so a tile of rows moves in step: as
// the lanes of a warp, or of the CPU's vectors. Terms are summed in fixed point, in any order.
//
// Let a = (o - z) / F(t), so that a leaf gives feature i the integral of a_i v prod F. An edge
// changes one feature's a by some d(t), for all leaves below it. With H(t) as the sum of v prod F
// over those leaves, the edge gives its feature the integral of d H. With an edge above that has
// another feature, it gives that pair's interaction the integral of d d' H.
#include <algorithm>

#include "predict/shap/shap.h"
#include "runtime/buffer.h"
#include "runtime/team.h"

namespace shardwood::predict {
namespace {

constexpr std::size_t kTile = 32;

/// What a tour remembers of a split while it is below it.
struct Frame {
  float product[kPoints][kTile];
  float sum[kPoints][kTile];     ///< The left child's H, while below the right one.
  float change[kPoints][kTile];  ///< d, for interactions.
  std::uint32_t passes[kTile];   ///< o, as a mask.
  std::uint32_t feature[kTile];
};

/// An edge at one point, for rows that pass it and rows that first fail its feature here. For rows
/// that had failed it, F shrinks by the edge's fraction and a stays.
struct Effect {
  float pass_ratio;
  float fail_ratio;
  float pass_change;
  float fail_change;

  SHARDWOOD_HD Effect(Step const& step, float t, float inverse_rest, bool with_changes) {
    float const z = step.share;
    float const passing = z + (1 - z) * t;
    float const before = step.earlier_share;
    float const inverse = step.earlier < 0 ? 1 : 1 / (before + (1 - before) * t);
    pass_ratio = passing * inverse;
    fail_ratio = z * (1 - t) * inverse;
    pass_change = with_changes ? (1 - z) / passing - (1 - before) * inverse : 0;
    fail_change = -inverse_rest - (1 - before) * inverse;
  }
};

/// Arrays of [tile][item][row of the tile].
struct Tiling {
  std::size_t n_rows;
  std::size_t width;  ///< Rows a tile.

  [[nodiscard]] SHARDWOOD_HD std::size_t Tiles() const { return DivRoundUp(n_rows, width); }
  [[nodiscard]] SHARDWOOD_HD std::size_t At(std::size_t row, std::size_t n_items,
                                            std::size_t item) const {
    return (row / width * n_items + item) * width + row % width;
  }
};

template <bool kInteractions>
struct TakeTours {
  ShapView model;
  Tiling tiling;
  std::size_t n_slices;  ///< Workers that share one tile's tours. Only a GPU has more than 1.
  std::size_t n_workers;
  float const* values;  ///< Items: [feature].
  std::int64_t* sums;   ///< Items: [output][feature], or [output][feature][feature].
  Frame* stacks;

  template <typename Team>
  SHARDWOOD_HD void operator()(Team, std::size_t worker) const {
    for (auto task = worker; task < tiling.Tiles() * n_slices; task += n_workers) {
      auto const row = task % tiling.Tiles() * tiling.width + Team::Lane();
      if (row >= tiling.n_rows || Team::Lane() >= tiling.width) continue;
      for (auto tour = task / tiling.Tiles(); tour < model.n_tours; tour += n_slices) {
        Take<Team>(model.tours[tour], row, stacks + worker * model.depth);
      }
    }
  }

  /// A member of a warp has one row, and a CPU thread has the tile's rows from `row` on.
  template <typename Team>
  SHARDWOOD_HD void Take(Tour const tour, std::size_t row, Frame* stack) const {
    constexpr auto kRows = kTile / Team::kSize;
    auto const n = kRows == 1 ? 1 : std::min(+kRows, tiling.n_rows - row);
    auto const lane = Team::Lane();
    auto const forest = model.forest;
    std::size_t const n_features = forest.n_features;
    auto const n_cells = kInteractions ? n_features * n_features : n_features;
    auto const width = tiling.width;
    auto const* const own_values = values + tiling.At(row, n_features, 0);
    auto* const own_sums = sums + tiling.At(row, forest.n_outputs * n_cells, tour.output * n_cells);
    auto const credit = [=](std::size_t cell, float const* terms) {
      auto* const target = own_sums + cell * width;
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
    float product[kPoints][kRows];  // Of the quadrature weight and each F, at the current split.
    float sum[kPoints][kRows];      // The H of the current split's children so far.
    for (int q = 0; q < kPoints; ++q) {
      inverse_rest[q] = 1 / (1 - tour.points[q]);
      for (std::size_t i = 0; i < n; ++i) product[q][i] = tour.weights[q], sum[q][i] = 0;
    }

    for (auto index = tour.first_step; index < tour.end_step; ++index) {
      Step const step = model.steps[index];
      Node const split = forest.nodes[step.split];
      auto& frame = stack[step.level];
      std::uint32_t passed[kRows];  // The feature's splits above.
      std::uint32_t passes[kRows];  // And this one.
      auto const* const column = own_values + split.feature * width;
      for (std::size_t i = 0; i < n; ++i) {
        passed[i] = step.earlier < 0 ? ~0U : stack[step.earlier].passes[lane + i];
      }
      for (std::size_t i = 0; i < n; ++i) {
        passes[i] = passed[i] & MaskOf(Side(forest, split, column[i]) == step.side);
      }
      auto const ratio = [&](Effect const& effect, std::size_t i) {
        return Pick(passes[i], effect.pass_ratio,
                    Pick(passed[i], effect.fail_ratio, step.fraction));
      };
      auto const change = [&](Effect const& effect, std::size_t i) {
        return Pick(passes[i], effect.pass_change, Pick(passed[i], effect.fail_change, 0.0F));
      };

      if (step.kind == Step::kDown) {
        for (std::size_t i = 0; i < n; ++i) frame.passes[lane + i] = passes[i];
        if (kInteractions) frame.feature[lane] = split.feature;
        for (int q = 0; q < kPoints; ++q) {
          Effect const effect{step, tour.points[q], inverse_rest[q], kInteractions};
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

      float leaf = 0;
      if (step.kind == Step::kLeaf) {
        leaf = forest.nodes[split.left + step.side].value;
        if (tour.has_vectors) leaf = LeafVector(forest, leaf)[tour.output];
        leaf = static_cast<float>(leaf * tour.factor);
      }
      float terms[kPoints][kRows];  // d H
      for (int q = 0; q < kPoints; ++q) {
        Effect const effect{step, tour.points[q], inverse_rest[q], true};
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

struct Transpose {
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

/// Writes a feature's contribution, or its line of interactions. Item i is [row][output][feature].
struct LeaveFixedPoint {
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
    auto const* const own =
        sums + tiling.At(block / n_outputs, n_outputs * n_cells, block % n_outputs * n_cells);
    auto const sum = [&](std::size_t cell) { return own[cell * tiling.width]; };
    auto* const result = out + block * ExplanationSize(n_features, interactions);
    if (!interactions) {
      result[feature] = static_cast<float>(static_cast<double>(sum(feature)) * unit);
      return;
    }
    // Each feature of a pair gets half, and the diagonal is what is left of the contribution.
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

struct CreditSplits {
  LinkedView trees;
  float const* means;
  RawView rows;
  bool interactions;
  float* out;

  SHARDWOOD_HD void operator()(std::size_t row) const {
    auto const& forest = trees.forest;
    auto const size = ExplanationSize(forest.n_features, interactions);
    std::size_t const stride = interactions ? forest.n_features + 2 : 1;
    for (auto tree = trees.begin; tree < trees.end; ++tree) {
      auto* const result = out + (row * forest.n_outputs + forest.trees[tree].output) * size;
      auto place = forest.trees[tree].root;
      for (Node node = forest.nodes[place]; !node.IsLeaf(); node = forest.nodes[place]) {
        auto const next = node.left + Side(forest, node, rows.At(row, node.feature));
        result[node.feature * stride] += trees.Weight(tree) * (means[next] - means[place]);
        place = next;
      }
    }
  }
};

void Clear(Stream& stream, ForestView const& forest, std::size_t n_rows, bool interactions,
           float* out) {
  auto const row_size = forest.n_outputs * ExplanationSize(forest.n_features, interactions);
  stream.Fill(out, 0, n_rows * row_size * sizeof(float));
}

}  // namespace

void Explain(Stream& stream, ShapView const& model, RawView const& rows, bool interactions,
             float* out) {
  constexpr std::size_t kWarps = 16384;  // A few times what a large GPU runs at once.
  constexpr std::size_t kMostStackBytes = std::size_t{256} << 20;
  Clear(stream, model.forest, rows.n_rows, interactions, out);
  if (model.n_tours == 0 || rows.n_rows == 0) return;
  std::size_t const n_features = model.forest.n_features;
  std::size_t const n_outputs = model.forest.n_outputs;
  Tiling const tiling{rows.n_rows, std::min(rows.n_rows, +kTile)};
  Buffer<float> const values{stream, tiling.Tiles() * tiling.width * n_features};
  auto const sums = Buffer<std::int64_t>::Zeros(
      stream, values.Size() * n_outputs * (interactions ? n_features : 1));
  ForEach(stream, rows.n_rows * n_features, Transpose{rows, tiling, n_features, values.Data()});

  auto const n_slices =
      stream.IsGpu() ? std::clamp<std::size_t>(kWarps / tiling.Tiles(), 1, model.n_tours) : 1;
  auto const n_workers =
      std::min<std::size_t>({tiling.Tiles() * n_slices, stream.IsGpu() ? kWarps : CpuThreads(),
                             DivRoundUp(kMostStackBytes, model.depth * sizeof(Frame))});
  Buffer<Frame> const stacks{stream, n_workers * model.depth};
  auto const take = [&]<bool kInteractions>(std::bool_constant<kInteractions>) {
    ForEachTeam(stream, n_workers,
                TakeTours<kInteractions>{model, tiling, n_slices, n_workers, values.Data(),
                                         sums.Data(), stacks.Data()});
  };
  interactions ? take(std::true_type{}) : take(std::false_type{});
  ForEach(
      stream, rows.n_rows * n_outputs * n_features,
      LeaveFixedPoint{tiling, n_features, n_outputs, interactions, model.unit, sums.Data(), out});
}

void ExplainRoughly(Stream& stream, LinkedView const& trees, float const* means,
                    RawView const& rows, bool interactions, float* out) {
  Clear(stream, trees.forest, rows.n_rows, interactions, out);
  ForEach(stream, rows.n_rows, CreditSplits{trees, means, rows, interactions, out}, 64);
}

}  // namespace shardwood::predict
