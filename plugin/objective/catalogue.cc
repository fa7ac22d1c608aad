#include "objective/catalogue.h"

#include <algorithm>
#include <iterator>

#include "objective/transform.h"
#include "runtime/error.h"

namespace shardwood {
namespace {

struct NamedLoss {
  std::string_view name;
  LossFactory* make;
  Link link = Link::kIdentity;
  Link metric_link = link;
};

constexpr NamedLoss kLosses[] = {
    {"reg:squarederror", MakeSquaredError},
    {"reg:linear", MakeSquaredError},
    {"reg:squaredlogerror", MakeSquaredLogError},
    {"reg:squaredlog1perror", MakeSquaredLog1pError, Link::kExpm1},
    {"reg:pseudohubererror", MakePseudoHuber},
    {"reg:logistic", MakeLogistic, Link::kSigmoid},
    {"binary:logistic", MakeLogistic, Link::kSigmoid},
    {"binary:logitraw", MakeRawLogistic},
    {"binary:hinge", MakeHinge, Link::kStep},
    {"count:poisson", MakePoisson, Link::kExp},
    {"reg:gamma", MakeGamma, Link::kExp},
    {"reg:tweedie", MakeTweedie, Link::kExp},
    {"reg:normal", MakeNormal},
    {"multi:softprob", MakeSoftmax, Link::kSoftmax},
    {"multi:softmax", MakeSoftmax, Link::kArgMax, Link::kSoftmax},
    {"reg:absoluteerror", MakeAbsoluteError},
    {"reg:quantileerror", MakeQuantileError, Link::kSorted},
    {"reg:expectileerror", MakeExpectileError, Link::kExpectiles},
    {"rank:pairwise", MakePairwiseRanking},
    {"rank:ndcg", MakeNdcgRanking},
    {"rank:map", MakeMapRanking},
    {"survival:aft", MakeAft, Link::kExp, Link::kIdentity},
    {"survival:cox", MakeCox, Link::kExp},
};

struct NamedMetric {
  std::string_view name;
  Metric* evaluate;
};

constexpr NamedMetric kMetrics[] = {
    {"rmse", Rmse},
    {"rmsle", Rmsle},
    {"mae", Mae},
    {"mape", Mape},
    {"mphe", Mphe},
    {"logloss", LogLoss},
    {"error", BinaryError},
    {"poisson-nloglik", PoissonNll},
    {"gamma-deviance", GammaDeviance},
    {"gamma-nloglik", GammaNll},
    {"tweedie-nloglik", TweedieNll},
    {"normal-nloglik", NormalNll},
    {"quantile", QuantileError},
    {"expectile", ExpectileError},
    {"merror", MultiError},
    {"mlogloss", MultiLogLoss},
    {"auc", RocAuc},
    {"aucpr", PrAuc},
    {"ndcg", Ndcg},
    {"map", Map},
    {"pre", Precision},
    {"aft-nloglik", AftNll},
    {"interval-regression-accuracy", IntervalAccuracy},
    {"cox-nloglik", CoxNll},
    {"ams", Ams},
};

template <typename Named, std::size_t kSize>
Named const* Find(Named const (&table)[kSize], std::string_view name) {
  auto const* found = std::ranges::find(table, name, &Named::name);
  return found == std::end(table) ? nullptr : found;
}

NamedLoss const& LossCalled(std::string_view name) {
  auto const* loss = Find(kLosses, name);
  if (loss == nullptr) Fail("Shardwood knows no objective called ", name, ".");
  return *loss;
}

}  // namespace

bool IsKnownLoss(std::string_view name) { return Find(kLosses, name) != nullptr; }

std::unique_ptr<Loss> MakeLoss(std::string_view name, LossParameters const& parameters) {
  return LossCalled(name).make(parameters);
}

Link LinkOf(std::string_view objective_name) { return LossCalled(objective_name).link; }

Link MetricLinkOf(std::string_view objective_name) {
  return LossCalled(objective_name).metric_link;
}

Metric* FindMetric(std::string_view name) {
  auto const* metric = Find(kMetrics, name);
  return metric != nullptr ? metric->evaluate : nullptr;
}

}  // namespace shardwood
