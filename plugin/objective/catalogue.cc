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
  Link link = Link::kIdentity;  ///< See `LinkOf`.
  Link metric_link = link;      ///< See `MetricLinkOf`.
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

/// Null if there is none of that name.
NamedLoss const* FindLoss(std::string_view name) {
  auto const* found = std::ranges::find(kLosses, name, &NamedLoss::name);
  return found == std::end(kLosses) ? nullptr : found;
}

NamedLoss const& RequireLoss(std::string_view name) {
  auto const* loss = FindLoss(name);
  if (loss == nullptr) Fail("Shardwood knows no objective called ", name, ".");
  return *loss;
}

}  // namespace

bool IsKnownLoss(std::string_view name) { return FindLoss(name) != nullptr; }

std::unique_ptr<Loss> MakeLoss(std::string_view name, LossParameters const& parameters) {
  return RequireLoss(name).make(parameters);
}

Link LinkOf(std::string_view objective_name) { return RequireLoss(objective_name).link; }

Link MetricLinkOf(std::string_view objective_name) {
  return RequireLoss(objective_name).metric_link;
}

}  // namespace shardwood
