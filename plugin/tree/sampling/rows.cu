#include <algorithm>
#include <bit>
#include <cmath>

#include "runtime/for_each.h"
#include "runtime/math.h"
#include "runtime/nvtx.h"
#include "tree/sampling/bootstrap.h"
#include "tree/sampling/rows.h"

namespace shardwood {
namespace {

/// How much a row matters to gradient-based sampling.
struct Importance {
  GradientView gradients;

  SHARDWOOD_HD double operator()(std::size_t row) const {
    double squares = 0;
    for (std::uint32_t target = 0; target < gradients.n_targets; ++target) {
      auto const pair = gradients.Of(target)[row];
      squares += double{pair.grad} * pair.grad + 0.1 * pair.hess * pair.hess;
    }
    return sqrt(squares);
  }
};

struct LargestImportance {
  Importance importance;

  // Non-negative doubles sort as their bits do, and a NaN sorts last.
  SHARDWOOD_HD Totals<1> operator()(std::size_t row) const {
    return {std::bit_cast<std::int64_t>(fabs(importance(row)))};
  }
};

constexpr double kChanceUnit = 0x1p-24;

/// Counts the rows that are certain to be kept, and sums the other rows' chances in units of
/// `kChanceUnit`, rounded up.
struct SumChances {
  Importance importance;
  double threshold;

  SHARDWOOD_HD Totals<2> operator()(std::size_t row) const {
    auto const chance = importance(row) / threshold;
    if (chance > 1) return {1, 0};
    return {0, static_cast<std::int64_t>(ceil(chance / kChanceUnit))};
  }
};

/// Finds the threshold u at which the chances min(1, importance / u) add up to `n_wanted`. It
/// starts from the largest importance. Each step solves the equation as if no further row became
/// certain, which lands on u or between u and the last guess.
double FindThreshold(Communicator& comm, GradientSlice gradients, double n_wanted) {
  constexpr int kMostSteps = 64;
  auto const& layout = *gradients.all->Rows();
  auto threshold = std::bit_cast<double>(
      layout.Devices().Reduce(comm, Op::kMax, 1, [&](int rank, Stream& stream, std::int64_t* out) {
        Accumulate<Op::kMax, 1>(stream, layout.RowsOn(rank),
                                LargestImportance{{gradients.On(rank)}}, out);
      })[0]);
  // 0 keeps every row, so a gradient that is not finite still reaches the check that reports it.
  if (!(threshold > 0 && threshold < kInfinity)) return 0;
  for (int step = 0; step < kMostSteps; ++step) {
    auto const sums = layout.Devices().Reduce(
        comm, Op::kSum, 2, [&](int rank, Stream& stream, std::int64_t* out) {
          Accumulate<Op::kSum, 2>(stream, layout.RowsOn(rank),
                                  SumChances{{gradients.On(rank)}, threshold}, out);
        });
    auto const room = n_wanted - static_cast<double>(sums[0]);
    if (room <= 0 || sums[1] == 0) break;
    auto const ratio = static_cast<double>(sums[1]) * kChanceUnit / room;
    threshold *= ratio;
    if (ratio > 0.999) break;
  }
  return threshold;
}

struct DrawRows {
  RandomKey key;
  std::size_t first_global_row;
  std::size_t offset;
  double rate;  ///< Negative: each row's chance follows its importance.
  Importance importance;
  double threshold;
  float* factors;

  SHARDWOOD_HD void operator()(std::size_t row) const {
    auto const draw = key.With(first_global_row + row).Uniform();
    if (rate >= 0) {
      factors[offset + row] = draw < rate ? 1 : 0;
      return;
    }
    auto const chance = threshold > 0 ? std::min(1.0, importance(offset + row) / threshold) : 1;
    factors[offset + row] = draw < chance ? static_cast<float>(1 / chance) : 0;
  }
};

struct ScaleRows {
  GradientView gradients;
  float const* factors;
  GradientPair* out;

  SHARDWOOD_HD void operator()(std::size_t row) const {
    for (std::uint32_t target = 0; target < gradients.n_targets; ++target) {
      auto const pair = gradients.Of(target)[row];
      out[target * gradients.pitch + row] = {pair.grad * factors[row], pair.hess * factors[row]};
    }
  }
};

}  // namespace

GradientSlice RowSampler::Sample(Communicator& comm, TreeParams const& params, GradientSlice round,
                                 Column<float> const& weights, TreeBatch trees) {
  auto const of_group = [&](std::size_t group) {
    return GradientSlice{round.all, round.first + group * round.count, round.count};
  };
  if (!IsNeeded(params)) {
    *this = {};
    return of_group(trees.group);
  }
  NvtxRange const range{"sampling"};
  sampled_.Reserve(round.all->Rows(), 1, round.count * trees.count);
  for (std::uint32_t i = 0; i < trees.count; ++i) {
    auto const tree = trees.Part(i, 1);
    Draw(comm, params, of_group(tree.group), weights, tree.Key());
    Apply(of_group(tree.group), i);
  }
  return {&sampled_, 0, round.count};
}

GradientSlice RowSampler::SampleAlike(GradientSlice gradients) {
  if (!factors_) return gradients;
  sampled_.Reserve(gradients.all->Rows(), 1, gradients.count);
  Apply(gradients, 0);
  return {&sampled_, 0, gradients.count};
}

void RowSampler::Draw(Communicator& comm, TreeParams const& params, GradientSlice gradients,
                      Column<float> const& weights, RandomKey key) {
  auto const& layout = gradients.all->Rows();
  factors_.Reserve(layout, 1);
  // The user means 0.7, not the float nearest to it.
  auto const expected =
      std::round(params.subsample * 1e7) / 1e7 * static_cast<double>(layout->TotalRows());
  if (params.sampling == RowSampling::kBootstrap) {
    return DrawBootstrap(comm, std::llround(expected), weights, key.For(Purpose::kBootstrap),
                         &factors_);
  }
  double rate = params.subsample;
  double threshold = 0;
  if (params.sampling == RowSampling::kGradientBased) {
    rate = expected < 1 ? 0 : -1;
    if (rate < 0) threshold = FindThreshold(comm, gradients, std::floor(expected));
  }
  layout->Devices().Run([&](int rank, Stream& stream) {
    for (auto const& shard : layout->ShardsOn(rank)) {
      ForEach(stream, shard.Size(),
              DrawRows{key.For(Purpose::kRows),
                       shard.global_begin,
                       shard.offset,
                       rate,
                       {gradients.On(rank)},
                       threshold,
                       factors_.On(rank)});
    }
  });
}

void RowSampler::Apply(GradientSlice gradients, std::size_t set) {
  auto const& layout = gradients.all->Rows();
  layout->Devices().Run([&](int rank, Stream& stream) {
    auto* const out = sampled_.On(rank, set * gradients.count);
    ForEach(stream, layout->RowsOn(rank), ScaleRows{gradients.On(rank), factors_.On(rank), out});
  });
}

}  // namespace shardwood
