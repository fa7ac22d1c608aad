/* Trains on the CPU, goes on with all GPUs, and predicts. */
#include <shardwood/c_api.h>
#include <stdio.h>
#include <stdlib.h>

enum { kRows = 10000, kRounds = 10 };

static void Check(int status) {
  if (status == 0) return;
  fprintf(stderr, "%s\n", XGBGetLastError());
  exit(EXIT_FAILURE);
}

static void Train(BoosterHandle booster, DMatrixHandle matrix, int first_round) {
  char const* names[] = {"train"};
  char const* text = NULL;
  for (int round = first_round; round < first_round + kRounds; ++round) {
    Check(ShardwoodUpdateOneIter(booster, round, matrix));
  }
  Check(ShardwoodEvalOneIter(booster, first_round + kRounds - 1, &matrix, names, 1, &text));
  printf("%s\n", text);
  Check(ShardwoodPlacement(matrix, &text));
  printf("%s\n", text);
}

int main(void) {
  static float features[kRows][2];
  static float labels[kRows];
  for (int row = 0; row < kRows; ++row) {
    features[row][0] = (float)(row % 101) / 100;
    features[row][1] = (float)(row % 97) / 96;
    labels[row] = features[row][0] * features[row][1];
  }
  DMatrixHandle matrix = NULL;
  BoosterHandle booster = NULL;
  Check(XGDMatrixCreateFromMat(features[0], kRows, 2, -1, &matrix));
  char interface[128];
  snprintf(interface, sizeof interface,
           "{\"data\": [%ju, true], \"shape\": [%d], \"typestr\": \"<f4\", \"version\": 3}",
           (uintmax_t)(uintptr_t)labels, kRows);
  Check(XGDMatrixSetInfoFromInterface(matrix, "label", interface));
  Check(XGBoosterCreate(&matrix, 1, &booster));
  Check(XGBoosterSetParam(booster, "tree_method", "shard_hist"));
  Check(XGBoosterSetParam(booster, "n_gpus", "0"));
  Train(booster, matrix, 0);

  int n_gpus = 0;
  char count[16];
  Check(ShardwoodVisibleGpus(&n_gpus));
  snprintf(count, sizeof count, "%d", n_gpus);
  Check(XGBoosterSetParam(booster, "n_gpus", count));
  /* Shards may outnumber the GPUs, so the rows are dealt anew on any machine. */
  snprintf(count, sizeof count, "%d", n_gpus + 2);
  Check(XGBoosterSetParam(booster, "n_shards", count));
  Train(booster, matrix, kRounds);

  bst_ulong const* shape = NULL;
  bst_ulong n_dimensions = 0;
  float const* predictions = NULL;
  Check(XGBoosterPredictFromDMatrix(booster, matrix,
                                    "{\"type\": 0, \"training\": false, \"iteration_begin\": 0, "
                                    "\"iteration_end\": 0, \"strict_shape\": false}",
                                    &shape, &n_dimensions, &predictions));
  printf("Row 80: label %.3f, prediction %.3f\n", labels[80], predictions[80]);
  Check(XGBoosterFree(booster));
  Check(XGDMatrixFree(matrix));
  return EXIT_SUCCESS;
}
