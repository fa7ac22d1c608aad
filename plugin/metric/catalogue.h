// Declares every built-in metric. catalogue.cc maps XGBoost's names to them.
//
// `Metric` is a function type, so each name below declares a function. "Nll" stands for negative
// log-likelihood, which XGBoost calls "nloglik".
#pragma once

#include "metric/metric.h"

namespace shardwood {

// elementwise.cu
Metric Rmse, Rmsle, Mae, Mape, Mphe, LogLoss, BinaryError, PoissonNll, GammaDeviance, GammaNll,
    TweedieNll, QuantileError, ExpectileError, MultiError, MultiLogLoss, NormalNll, AftNll,
    IntervalAccuracy;
// auc.cu
Metric RocAuc, PrAuc;
// ranking.cu
Metric Ndcg, Map, Precision;
// cox.cc and ams.cc
Metric CoxNll, Ams;

}  // namespace shardwood
