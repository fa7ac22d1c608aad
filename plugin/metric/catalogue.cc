#include "metric/catalogue.h"

#include <algorithm>
#include <iterator>

namespace shardwood {
namespace {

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

}  // namespace

Metric* FindMetric(std::string_view name) {
  auto const* found = std::ranges::find(kMetrics, name, &NamedMetric::name);
  return found == std::end(kMetrics) ? nullptr : found->evaluate;
}

}  // namespace shardwood
