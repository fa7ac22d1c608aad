// rank:pairwise, rank:ndcg and rank:map.
#include <optional>
#include <utility>
#include <vector>

#include "objective/all_rows.h"
#include "objective/catalogue.h"
#include "objective/labels.h"
#include "objective/pair_gradients.h"
#include "objective/sum.h"
#include "objective/team_sum.h"

namespace shardwood {
namespace {

struct FillDiscount {
  double* discounts;

  SHARDWOOD_HD void operator()(std::size_t i) const { discounts[i] = Discount(i); }
};

struct FindPeers {
  std::uint64_t const* keys;
  std::uint32_t const* rows;
  std::uint32_t n_rows;
  Peers* peers;

  SHARDWOOD_HD void operator()(std::size_t i) const {
    auto const key = keys[i];
    peers[rows[i]] = {PartitionPoint(0U, n_rows, [&](std::uint32_t j) { return keys[j] < key; }),
                      PartitionPoint(0U, n_rows, [&](std::uint32_t j) { return keys[j] <= key; })};
  }
};

/// What one rank keeps from round to round.
struct Prepared {
  Buffer<std::uint32_t> top_places;
  Buffer<std::uint32_t> by_label;
  Buffer<Peers> peers;
  Buffer<double> discounts;
  Buffer<double> ideal_dcg;
};

struct FindQueryFactor {
  Query const* queries;
  Pull const* pulls;
  double common;
  bool by_strength;
  double* factors;

  template <typename Team>
  SHARDWOOD_HD void operator()(Team team, std::size_t q) const {
    auto const query = queries[q];
    auto const strength = TeamSum(team, by_strength ? query.Size() : 0,
                                  [&](std::size_t i) { return pulls[query.begin + i][kStrength]; });
    double const damping = strength > 0 ? Log1p(strength) * std::numbers::log2e / strength : 1;
    if (team.Lane() == 0) factors[q] = common * query.weight * damping;
  }
};

struct WriteGradient {
  Pairs pairs;
  Pull const* pulls;
  double const* factors;
  GradientPair* out;

  SHARDWOOD_HD void operator()(std::size_t row) const {
    auto const& pull = pulls[pairs.place_of[row]];
    double const factor = factors[pairs.query_of[row]];
    out[row] = {static_cast<float>(pull[kGrad] * factor), static_cast<float>(pull[kHess] * factor)};
  }
};

/// The loss of the pairs in which one position of a query is the better row, and the worse, each
/// over the other position's bias: equations 30 and 31 of Unbiased LambdaMART (Hu et al., 2019).
struct LossAtPosition {
  Pairs pairs;
  PartnerDraws draws;  ///< None a row: the pairs are the top rows'.
  std::uint32_t top_k;
  std::uint32_t n_positions;

  SHARDWOOD_HD Terms<2> operator()(std::size_t q, std::size_t position) const {
    auto const query = pairs.queries[q];
    auto const n = std::min(query.Size(), n_positions);
    Terms<2> losses{};
    if (position >= n) return losses;
    auto const own = static_cast<std::uint32_t>(position);
    auto const a = pairs.place_of[query.begin + own];
    for (std::uint32_t other = 0; other < n; ++other) {
      auto const b = pairs.place_of[query.begin + other];
      bool const better = pairs.gains[a] > pairs.gains[b];
      float const bias = (better ? pairs.irrelevant_bias : pairs.relevant_bias)[b];
      if (pairs.gains[a] == pairs.gains[b] || bias == 0) continue;
      bool const at_top = std::min(a, b) - query.begin < top_k;
      double const times = draws.per_row == 0 ? (at_top ? 1 : 0)
                                              : Draws(query, own, other) + Draws(query, other, own);
      if (times == 0) continue;
      float const gap = pairs.margins[a] - pairs.margins[b];
      (better ? losses[0] : losses[1]) +=
          times * SoftPlus(better ? gap : -gap) * pairs.Weight(pairs.ByGap(query), a, b) / bias;
    }
    return losses;
  }

  [[nodiscard]] SHARDWOOD_HD double Draws(Query const& query, std::uint32_t from,
                                          std::uint32_t to) const {
    double count = 0;
    draws.Of(query, from, [&](std::uint32_t row) { count += row == query.begin + to ? 1 : 0; });
    return count;
  }
};

class RankingLoss final : public Loss {
 public:
  RankingLoss(SwapMetric metric, LossParameters parameters)
      : metric_{metric}, parameters_{std::move(parameters)} {}

  PositionBias* Bias() override { return parameters_.unbiased ? &bias_ : nullptr; }

  void CommitRound() override {
    if (parameters_.unbiased) bias_ = next_bias_;
  }

 private:
  [[nodiscard]] bool TakesQueryWeights() const override { return true; }
  [[nodiscard]] bool ExpGain() const {
    return metric_ == SwapMetric::kNdcg && parameters_.ndcg_exp_gain;
  }
  [[nodiscard]] std::uint32_t BiasedPositions() const {
    return static_cast<std::uint32_t>(next_bias_.relevant.size());
  }

  std::size_t Prepare(Fields const& fields) override {
    if (metric_ == SwapMetric::kMap) {
      CheckBinaryLabels(fields, "map");
    } else {
      CheckGainLabels(fields, ExpGain());
    }
    arranged_for_ = nullptr;
    return 1;
  }

  /// The gradients of a pair cancel, so a Newton step from zero stays there.
  std::vector<float> Estimate(Fields const&) override { return {0}; }

  void Queue(Fields const& fields, Column<float> const& margins, RandomKey round,
             Gradients* out) override {
    bool const moved = !arranged_for_ || *arranged_for_ != *fields.layout;
    if (LargestInWorld(moved ? 1 : 0) != 0) Arrange(fields);
    auto& devices = fields.layout->Devices();
    bool const gathers = queries_->Gathers();
    auto gathered = gathers ? Gradients{queries_->Rows(), 1} : Gradients{};
    auto const whole_labels = queries_->Whole(fields.labels);
    auto const whole_margins = queries_->Whole(margins);
    if (parameters_.unbiased) StartBias();
    auto const step = [&](int rank, Stream& stream, Summation<2> const* losses) {
      QueueOn(rank, stream, whole_margins->On(rank), whole_labels->On(rank),
              round.For(Purpose::kRankingPairs), (gathers ? gathered : *out).On(rank), losses);
    };
    if (parameters_.unbiased) {
      Learn(Sum<2>(devices, std::min(BiasedPositions(), queries_->Longest()),
                   [&](int rank, Summation<2> const& sum) { step(rank, sum.device, &sum); }));
    } else {
      devices.Run([&](int rank, Stream& stream) { step(rank, stream, nullptr); });
    }
    if (gathers) UploadOwnRows(gathered.ToHost(), out);
  }

  void Arrange(Fields const& fields) {
    arranged_for_ = nullptr;
    prepared_.clear();
    prepared_.resize(fields.layout->Devices().Size());
    queries_.emplace(fields);
    auto const labels = queries_->Whole(fields.labels);
    fields.layout->Devices().Run([&](int rank, Stream& stream) {
      prepared_[rank] = PrepareOn(rank, stream, labels->On(rank));
    });
    arranged_for_ = fields.layout;
  }

  [[nodiscard]] Prepared PrepareOn(int rank, Stream& stream, float const* labels) const {
    auto const& local = queries_->On(rank);
    auto by_label = local.Sort(stream, labels);
    Prepared prepared;
    if (metric_ == SwapMetric::kNdcg) {
      prepared.discounts = {stream, queries_->Longest()};
      ForEach(stream, prepared.discounts.Size(), FillDiscount{prepared.discounts.Data()});
      prepared.ideal_dcg =
          local.Dcg(stream, by_label, labels, parameters_.TopK(), parameters_.ndcg_exp_gain);
    }
    if (parameters_.sampled_pairs) {
      prepared.peers = {stream, local.Rows()};
      ForEach(stream, local.Rows(),
              FindPeers{by_label.keys.Data(), by_label.rows.Data(),
                        static_cast<std::uint32_t>(local.Rows()), prepared.peers.Data()});
      prepared.by_label = std::move(by_label.rows);
      return prepared;
    }
    std::vector<std::uint32_t> top_places;
    for (auto const& query : local.on_host) {
      for (std::uint32_t i = 0; i < std::min(query.Size(), parameters_.TopK()); ++i) {
        top_places.push_back(query.begin + i);
      }
    }
    prepared.top_places = {stream, top_places};
    return prepared;
  }

  void QueueOn(int rank, Stream& stream, float const* margins, float const* labels, RandomKey key,
               GradientPair* out, Summation<2> const* losses) const {
    auto const& local = queries_->On(rank);
    auto const& prepared = prepared_[rank];
    auto const n_rows = local.Rows();
    PairTable const table{stream,
                          local,
                          margins,
                          labels,
                          {metric_, ExpGain(), parameters_.score_normalization,
                           prepared.discounts.Data(), prepared.ideal_dcg.Data()},
                          next_bias_};
    auto const& pairs = table.View();
    PartnerDraws const draws{key, parameters_.sampled_pairs ? parameters_.num_pair_per_sample : 0,
                             prepared.by_label.Data(), prepared.peers.Data()};
    Buffer<Pull> const pulls{stream, n_rows};
    if (parameters_.sampled_pairs) {
      SumDrawnPairs(stream, pairs, draws, pulls.Span());
    } else {
      SumTopPairs(stream, pairs, parameters_.TopK(), prepared.top_places.Span(), pulls.Span());
    }

    Buffer<double> const factors{stream, local.queries.Size()};
    bool const by_draws = parameters_.normalization && parameters_.sampled_pairs;
    double const common = 1 / (queries_->MeanWeight() * (by_draws ? draws.per_row : 1));
    ForEachTeam(stream, factors.Size(),
                FindQueryFactor{pairs.queries, pulls.Data(), common,
                                parameters_.normalization && !by_draws, factors.Data()},
                local.Grain());
    ForEach(stream, n_rows, WriteGradient{pairs, pulls.Data(), factors.Data(), out});
    if (losses != nullptr && queries_->Counts()) {
      losses->Add(factors.Size(),
                  LossAtPosition{pairs, draws, parameters_.TopK(), BiasedPositions()});
    }
  }

  /// The round works on `next_bias_`, so that it can be repeated or dropped.
  void StartBias() {
    constexpr std::uint32_t kSampledPositions = 32;
    next_bias_ = bias_;
    auto const n = parameters_.sampled_pairs ? std::min(queries_->Longest(), kSampledPositions)
                                             : parameters_.TopK();
    if (next_bias_.relevant.empty()) next_bias_.relevant.assign(n, 1);
    next_bias_.irrelevant.resize(next_bias_.relevant.size(), 1);
  }

  void Learn(std::vector<Terms<2>> losses) {
    losses.resize(next_bias_.relevant.size());
    for (std::size_t side = 0; side < 2; ++side) {
      if (losses[0][side] < kVanishing) continue;
      auto& bias = side == 0 ? next_bias_.relevant : next_bias_.irrelevant;
      for (std::size_t i = 0; i < bias.size(); ++i) {
        bias[i] = static_cast<float>(
            Exp(Log(losses[i][side] / losses[0][side]) / (1 + parameters_.bias_norm)));
      }
    }
  }

  SwapMetric metric_;
  LossParameters parameters_;
  LayoutPtr arranged_for_;  ///< The layout of the fields behind the next two.
  std::optional<Queries> queries_;
  std::vector<Prepared> prepared_;
  PositionBias bias_;
  PositionBias next_bias_;
};

}  // namespace

std::unique_ptr<Loss> MakePairwiseRanking(LossParameters const& parameters) {
  return std::make_unique<RankingLoss>(SwapMetric::kNone, parameters);
}

std::unique_ptr<Loss> MakeNdcgRanking(LossParameters const& parameters) {
  return std::make_unique<RankingLoss>(SwapMetric::kNdcg, parameters);
}

std::unique_ptr<Loss> MakeMapRanking(LossParameters const& parameters) {
  return std::make_unique<RankingLoss>(SwapMetric::kMap, parameters);
}

}  // namespace shardwood
