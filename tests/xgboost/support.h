// What the tests of the adapter share.
#pragma once

#include <gtest/gtest.h>
#include <xgboost/json.h>

#include <cstdint>

#include "shardwood/c_api.h"

/// One of the counters of `ShardwoodStats`.
inline std::int64_t Counter(char const* name) {
  char const* text = nullptr;
  EXPECT_EQ(ShardwoodStats(&text), 0);
  return xgboost::get<xgboost::Integer const>(xgboost::Json::Load(xgboost::StringView{text})[name]);
}
