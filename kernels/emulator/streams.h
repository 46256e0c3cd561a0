// Streams that do their work only when something waits for it. A consumer that lacks a wait then
// runs before its producer, and gives a wrong result every time.
#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <memory>

class Stream {
public:
    // The position after the last task. Pass it to run_to to finish everything enqueued so far.
    std::size_t end() const { return done + tasks.size(); }

    void push(std::function<void()> task) { tasks.push_back(std::move(task)); }

    void run_to(std::size_t place) {
        while (done < place) {
            auto task = std::move(tasks.front());
            tasks.pop_front();
            done++;
            task();
        }
    }

    void run() { run_to(end()); }

private:
    std::deque<std::function<void()>> tasks;
    std::size_t done = 0;
};

// A place in a stream, and the time at which the stream got there.
struct Event {
    using Clock = std::chrono::steady_clock;

    Stream* stream = nullptr;
    std::size_t place = 0;
    std::shared_ptr<Clock::time_point> time;

    void record(Stream* on) {
        time = std::make_shared<Clock::time_point>();
        on->push([time = time] { *time = Clock::now(); });
        stream = on;
        place = on->end();
    }

    void wait() const {
        if (stream != nullptr) {
            stream->run_to(place);
        }
    }
};
