// Every objective and metric. catalogue.cc gives them XGBoost's names.
#pragma once

#include <memory>

#include "objective/loss.h"
#include "metric/metric.h"

namespace shardwood {

using LossFactory = std::unique_ptr<Loss>(LossParameters const&);

// regression.cu
LossFactory MakeSquaredError, MakeSquaredLogError, MakeSquaredLog1pError, MakePseudoHuber,
    MakeLogistic, MakeRawLogistic, MakeHinge, MakePoisson, MakeGamma, MakeTweedie;
// softmax.cu and normal.cu
LossFactory MakeSoftmax, MakeNormal;
// quantile.cu
LossFactory MakeAbsoluteError, MakeQuantileError, MakeExpectileError;
// ranking.cu
LossFactory MakePairwiseRanking, MakeNdcgRanking, MakeMapRanking;
// aft.cu and gathered.cc
LossFactory MakeAft, MakeCox;

// row_metrics.cu
Metric Rmse, Rmsle, Mae, Mape, Mphe, LogLoss, BinaryError, PoissonNll, GammaDeviance, GammaNll,
    TweedieNll, QuantileError, ExpectileError, MultiError, MultiLogLoss;
// normal.cu
Metric NormalNll;
// auc.cu and rank_metrics.cu
Metric RocAuc, PrAuc, Ndcg, Map, Precision;
// aft.cu and gathered.cc
Metric AftNll, IntervalAccuracy, CoxNll, Ams;

}  // namespace shardwood
