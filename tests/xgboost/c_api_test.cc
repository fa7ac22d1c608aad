#include "shardwood/c_api.h"

#include <gtest/gtest.h>

#include <string>

TEST(CApi, ANullPointerIsAnErrorWithAMessage) {
  ASSERT_EQ(ShardwoodStats(nullptr), -1);
  EXPECT_NE(std::string{XGBGetLastError()}.find("null pointer"), std::string::npos);
}
