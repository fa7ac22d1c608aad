#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "runtime/error.h"
#include "runtime/for_each.h"
#include "runtime/math.h"
#include "tree/histogram/fixed_point.h"
#include "tree/sampling/projection.h"

namespace shardwood {
namespace {

/// A standard normal number, by Marsaglia's polar method. It needs no function of the C library,
/// whose last bits may differ between workers.
double DrawNormal(RandomKey key) {
  for (std::uint64_t draw = 0;; draw += 2) {
    auto const x = 2 * key.With(draw).Uniform() - 1;
    auto const y = 2 * key.With(draw + 1).Uniform() - 1;
    auto const square = x * x + y * y;
    if (square < 1) return x * sqrt(-2 * Log(square) / square);
  }
}

double Dot(std::span<double const> a, std::span<double const> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

/// Gradients are projected with the basis, and hessians with its squares. That gives the diagonal
/// of the projected Hessian matrix. A histogram has no room for the rest of it.
struct ProjectRow {
  /// Components that share one reading of the row's gradients.
  static constexpr std::uint32_t kBatch = 4;
  GradientView gradients;
  double const* basis;
  std::uint32_t n_components;
  GradientPair* out;

  SHARDWOOD_HD void operator()(std::size_t row) const {
    for (std::uint32_t first = 0; first < n_components; first += kBatch) {
      RealGradientSum sums[kBatch] = {};
      for (std::uint32_t target = 0; target < gradients.n_targets; ++target) {
        auto const pair = gradients.Of(target)[row];
#pragma unroll
        for (std::uint32_t k = 0; k < kBatch; ++k) {
          if (first + k >= n_components) continue;
          auto const share = basis[std::size_t{first + k} * gradients.n_targets + target];
          sums[k].grad += share * pair.grad;
          sums[k].hess += share * share * pair.hess;
        }
      }
#pragma unroll
      for (std::uint32_t k = 0; k < kBatch; ++k) {
        if (first + k >= n_components) continue;
        out[(first + k) * gradients.pitch + row] = {static_cast<float>(sums[k].grad),
                                                    static_cast<float>(sums[k].hess)};
      }
    }
  }
};

}  // namespace

std::size_t CountComponents(TreeParams const& params, std::size_t n_targets) {
  auto const ratio = params.multi_projection_ratio;
  if (ratio == 1) return n_targets;
  if (!params.split.vector_leaves) {
    Fail("multi_projection_ratio requires multi_strategy=multi_output_tree, and several outputs.");
  }
  if (std::ranges::any_of(params.constraints.monotone, [](int sign) { return sign != 0; })) {
    Fail("Monotonic constraints are not supported with projected gradients. Remove ",
         "monotone_constraints or multi_projection_ratio.");
  }
  auto const n_components = static_cast<std::size_t>(ratio * static_cast<float>(n_targets));
  if (n_components == 0) {
    Fail("multi_projection_ratio must retain at least one target, but ", ratio, " of ", n_targets,
         " is less than one.");
  }
  return n_components;
}

std::vector<double> RandomBasis(std::size_t n_targets, std::size_t n_components, RandomKey round) {
  auto const key = round.For(Purpose::kProjection);
  std::vector<double> basis(n_components * n_targets);
  auto const vector_of = [&](std::size_t component) {
    return std::span{basis}.subspan(component * n_targets, n_targets);
  };
  for (std::size_t component = 0; component < n_components; ++component) {
    auto const own = vector_of(component);
    for (std::size_t target = 0; target < n_targets; ++target) {
      own[target] = DrawNormal(key.With(component).With(target));
    }
    // Gram-Schmidt. The second pass removes what rounding has left of the earlier vectors.
    for (std::size_t step = 0; step < 2 * component; ++step) {
      auto const earlier = vector_of(step % component);
      auto const overlap = Dot(own, earlier);
      for (std::size_t target = 0; target < n_targets; ++target) {
        own[target] -= overlap * earlier[target];
      }
    }
    auto const length = sqrt(Dot(own, own));
    for (auto& value : own) value /= length;
  }
  return basis;
}

GradientSlice ProjectGradients(GradientSlice gradients, std::size_t n_components, RandomKey round,
                               Gradients* out) {
  auto const basis = RandomBasis(gradients.count, n_components, round);
  auto const& layout = gradients.all->Rows();
  out->Reserve(layout, 1, n_components);
  layout->Devices().Run([&](int rank, Stream& stream) {
    Buffer<double> const own_basis{stream, basis};
    ForEach(stream, layout->RowsOn(rank),
            ProjectRow{gradients.On(rank), own_basis.Data(),
                       static_cast<std::uint32_t>(n_components), out->On(rank)});
  });
  return {out, 0, n_components};
}

}  // namespace shardwood
