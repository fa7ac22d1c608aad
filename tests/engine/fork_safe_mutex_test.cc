#include "runtime/fork_safe_mutex.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace shardwood {
namespace {

TEST(ForkSafeMutex, AChildFindsItFreeThoughAnotherThreadHeldItAtTheFork) {
  ForkSafeMutex outer;
  ForkSafeMutex inner;
  std::atomic<bool> is_held{false};
  std::jthread const holder{[&] {
    std::scoped_lock const first{outer};
    is_held = true;
    std::this_thread::sleep_for(std::chrono::milliseconds{50});
    std::scoped_lock const second{inner};  // The fork is waiting by now.
  }};
  while (!is_held) std::this_thread::yield();
  auto const child = fork();
  if (child == 0) {
    alarm(10);
    outer.lock();
    execl("/bin/true", "true", nullptr);  // Unlike exit, this runs no sanitizer's last checks.
    _exit(1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace shardwood
