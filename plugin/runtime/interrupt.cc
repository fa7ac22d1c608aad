#include "runtime/interrupt.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <utility>

#include "runtime/error.h"

namespace shardwood {
namespace {

thread_local bool is_watching = false;
std::atomic<bool> has_come{false};
struct sigaction outer;

void NoteSigint(int number, siginfo_t* info, void* context) {
  if ((outer.sa_flags & SA_SIGINFO) != 0) {
    outer.sa_sigaction(number, info, context);
  } else {
    outer.sa_handler(number);
  }
  has_come = true;
}

}  // namespace

void StartWatchingSigint() {
  if (is_watching || gettid() != getpid()) return;
  sigaction(SIGINT, nullptr, &outer);
  if (outer.sa_handler == SIG_DFL || outer.sa_handler == SIG_IGN) return;
  auto own = outer;
  own.sa_flags |= SA_SIGINFO;
  own.sa_sigaction = NoteSigint;
  has_come = false;
  is_watching = sigaction(SIGINT, &own, nullptr) == 0;
}

bool StopWatchingSigint() {
  if (!std::exchange(is_watching, false)) return false;
  sigaction(SIGINT, &outer, nullptr);
  return has_come;
}

InterruptCheck::InterruptCheck() : is_watched_{is_watching} {}

void InterruptCheck::operator()() const {
  if (is_watched_ && has_come) Fail("The call was interrupted by SIGINT.");
}

}  // namespace shardwood
