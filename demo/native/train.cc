// Trains on one matrix with each GPU count, through XGBoost's own C API, and compares the results.
#include <shardwood/c_api.h>

#include <cstdint>
#include <iostream>
#include <memory>
#include <random>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace {

constexpr int kRows = 10'000;
using Handle = std::unique_ptr<void, int (*)(void*)>;

void Check(int status) {
  if (status != 0) throw std::runtime_error{XGBGetLastError()};
}

Handle MakeMatrix() {
  std::mt19937 random{std::random_device{}()};
  std::normal_distribution<float> normal;
  std::vector<float> features;
  std::vector<float> labels;
  for (int row = 0; row < kRows; ++row) {
    auto const x = normal(random);
    auto const y = normal(random);
    features.insert(features.end(), {x, y});
    labels.push_back(x * y);
  }
  DMatrixHandle matrix = nullptr;
  Check(XGDMatrixCreateFromMat(features.data(), kRows, 2, 0, &matrix));
  Handle owner{matrix, XGDMatrixFree};
  auto const interface =
      R"({"typestr": "<f4", "version": 3, "shape": [)" + std::to_string(kRows) + R"(], "data": [)" +
      std::to_string(reinterpret_cast<std::uintptr_t>(labels.data())) + ", true]}";
  Check(XGDMatrixSetInfoFromInterface(matrix, "label", interface.c_str()));
  return owner;
}

/// The model's bytes, and its predictions.
std::pair<std::string, std::vector<float>> Train(DMatrixHandle matrix, int n_gpus, int n_shards) {
  BoosterHandle booster = nullptr;
  Check(XGBoosterCreate(&matrix, 1, &booster));
  Handle const owner{booster, XGBoosterFree};
  Check(XGBoosterSetParam(booster, "tree_method", "shard_hist"));
  Check(XGBoosterSetParam(booster, "n_gpus", std::to_string(n_gpus).c_str()));
  Check(XGBoosterSetParam(booster, "n_shards", std::to_string(n_shards).c_str()));
  for (int round = 0; round < 20; ++round) Check(XGBoosterUpdateOneIter(booster, round, matrix));

  char const* text = nullptr;
  Check(ShardwoodPlacement(matrix, &text));
  std::cout << n_gpus << " GPU(s): " << text << "\n";
  bst_ulong size = 0;
  Check(XGBoosterSaveModelToBuffer(booster, R"({"format": "ubj"})", &size, &text));
  std::string const model{text, size};

  bst_ulong const* shape = nullptr;
  float const* predictions = nullptr;
  Check(XGBoosterPredictFromDMatrix(booster, matrix,
                                    R"({"type": 0, "training": false, "iteration_begin": 0,
                                        "iteration_end": 0, "strict_shape": false})",
                                    &shape, &size, &predictions));
  return {model, {predictions, predictions + shape[0]}};
}

}  // namespace

int main() try {
  auto const matrix = MakeMatrix();
  auto const expected = Train(matrix.get(), 0, 1);
  int most_gpus = 0;
  Check(ShardwoodVisibleGpus(&most_gpus));
  for (int n_gpus = 0; n_gpus <= most_gpus; ++n_gpus) {
    if (Train(matrix.get(), n_gpus, n_gpus + 2) != expected) {
      throw std::runtime_error{"The results differ."};
    }
  }
  std::cout << "The models and predictions are the same, byte for byte.\n";
} catch (std::exception const& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
