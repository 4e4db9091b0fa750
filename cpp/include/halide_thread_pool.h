// A fixed number of threads that run functions in the order given.
#pragma once

#include <algorithm>
#include <condition_variable>
#include <functional>
#include <future>
#include <mutex>
#include <queue>
#include <thread>
#include <vector>

namespace Halide::Tools {

/// `T` is what the functions give. Its destructor waits for them all.
template <typename T> class ThreadPool {
  public:
    static size_t num_processors_online() { return std::max(std::thread::hardware_concurrency(), 1U); }

    explicit ThreadPool(size_t count = num_processors_online()) {
        while (threads.size() < count) threads.emplace_back([this] { serve(); });
    }
    ThreadPool(const ThreadPool &) = delete;
    ThreadPool &operator=(const ThreadPool &) = delete;

    ~ThreadPool() {
        change([&] { is_closing = true; });
        for (std::thread &thread : threads) thread.join();
    }

    template <typename Function, typename... Arguments>
    std::future<T> async(Function function, Arguments... arguments) {
        std::packaged_task<T()> job([=]() mutable { return function(arguments...); });
        std::future<T> result = job.get_future();
        change([&] { jobs.push(std::move(job)); });
        return result;
    }

  private:
    template <typename Change> void change(Change make) {
        const std::lock_guard<std::mutex> lock(mutex);
        make();
        changed.notify_all();
    }

    void serve() {
        while (true) {
            std::unique_lock<std::mutex> lock(mutex);
            changed.wait(lock, [&] { return is_closing || !jobs.empty(); });
            if (jobs.empty()) return;
            std::packaged_task<T()> job = std::move(jobs.front());
            jobs.pop();
            lock.unlock();
            job();
        }
    }

    std::mutex mutex;
    std::condition_variable changed;
    std::queue<std::packaged_task<T()>> jobs;
    bool is_closing = false;
    std::vector<std::thread> threads;
};

} // namespace Halide::Tools
