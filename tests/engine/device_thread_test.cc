// The threads that serve the devices.
#include "runtime/device_thread.h"

#include <gtest/gtest.h>

#include <mutex>
#include <thread>

namespace shardwood::test {
namespace {

// NCCL's calls are posted under a lock that later tasks may come to wait for. If a thread held a
// lock of its own during its task, ThreadSanitizer would report a cycle here.
TEST(DeviceThread, ATaskMayTakeALockUnderWhichAnotherWasPosted) {
  auto const& device = Device::Cpu(99);  // No other test leaves a thread of this one.
  std::mutex mutex;
  std::thread::id first;
  std::thread::id second;
  {
    std::scoped_lock const lock{mutex};
    PostTo(device, [&] { first = std::this_thread::get_id(); }).get();
  }
  PostTo(device, [&] {
    std::scoped_lock const lock{mutex};
    second = std::this_thread::get_id();
  }).get();
  EXPECT_EQ(first, second);
  EXPECT_NE(first, std::this_thread::get_id());
}

}  // namespace
}  // namespace shardwood::test
