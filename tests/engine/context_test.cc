// Each booster has an execution context, with streams and settings of its own.
#include <gtest/gtest.h>

#include "runtime/buffer.h"
#include "runtime/error.h"
#include "runtime/execution_context.h"

namespace shardwood {
namespace {

TEST(ExecutionContext, HasItsOwnStreamsAndSettings) {
  auto const first = ExecutionContext::Acquire({.gpu_bytes = 1});
  auto const second = ExecutionContext::Acquire({.gpu_bytes = 2});
  auto& stream = first->On(Device::Cpu());
  EXPECT_EQ(&stream, &first->On(Device::Cpu()));
  EXPECT_EQ(stream.GetContext().Settings().gpu_bytes, 1);

  Buffer<int> const buffer{stream, 1};
  StreamScope const other{second->On(Device::Cpu())};
  EXPECT_THROW((void)buffer.Data(), Error);
}

TEST(ExecutionContext, IsReusedWithNewSettingsOnceItIsFree) {
  auto* const stream = &ExecutionContext::Acquire({.gpu_bytes = 1})->On(Device::Cpu());
  auto const next = ExecutionContext::Acquire();
  EXPECT_EQ(&next->On(Device::Cpu()), stream);
  EXPECT_EQ(next->Settings().gpu_bytes, 0);
}

}  // namespace
}  // namespace shardwood
