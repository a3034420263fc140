// One thread for the whole process that frees host memory, because unlocking pages waits for the
// card and unmapping a gigabyte takes longer than an event loop may stall.
#pragma once

#include <functional>

namespace batchlin::reclaimer {

// Starts the thread unless it runs. It never keeps the process alive.
void start();

// Makes the thread stop at exit before the CUDA runtime is torn down. Exit handlers run in reverse
// order, so this must be called after the runtime has started.
void stopBeforeCudaEnds();

// Any thread may call this, after start(). Jobs that are left at exit are dropped.
void post(std::function<void()> job);

}  // namespace batchlin::reclaimer
