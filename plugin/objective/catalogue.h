// Declares the factory of every built-in objective. catalogue.cc maps XGBoost's names to them.
#pragma once

#include <memory>

#include "objective/loss.h"

namespace shardwood {

/// A function type, so each name below declares a function.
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
// aft.cu and cox.cc
LossFactory MakeAft, MakeCox;

}  // namespace shardwood
