// Lets a long call notice Ctrl-C. Python runs its signal handlers only once the call has returned.
#pragma once

namespace shardwood {

/// From now on, notes each SIGINT before it goes on to the program's handler. Does nothing on a
/// thread other than the main one, which alone gets Python's `KeyboardInterrupt`, or if the program
/// has no handler.
void StartWatchingSigint();
/// Puts the program's handler back, and says whether a SIGINT has come since the start.
bool StopWatchingSigint();

/// Make it on the calling thread. Any thread may then use it.
class InterruptCheck {
 public:
  InterruptCheck();
  /// Throws if the thread that made this is watching, and a SIGINT has come.
  void operator()() const;

 private:
  bool is_watched_;
};

}  // namespace shardwood
