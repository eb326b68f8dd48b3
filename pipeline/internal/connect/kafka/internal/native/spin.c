//go:build cgo && !nokafka

// An idempotent producer sends nothing more for a partition until the broker has
// answered for what is in flight. If later messages have lingered long enough by
// then, librdkafka's thread polls with no timeout, over and over, until the answer
// comes. No property prevents that, short of a linger that outlasts every answer.
//
// So the linker sends librdkafka's calls of poll here, and a producer's thread that
// keeps finding nothing is made to wait. The answer ends the wait at once, as does
// any other event on its socket or its queue. Other threads poll as they ask to.

#include "native.h"

#ifdef __linux__

#include <poll.h>

enum { FREE_POLLS = 2, WAIT_MS = 1 };

static __thread int of_producer;
static __thread int empty_polls; // in a row, and with no timeout

int __real_poll(struct pollfd *, nfds_t, int);

int __wrap_poll(struct pollfd *fds, nfds_t count, int wait_ms) {
	if (!of_producer)
		return __real_poll(fds, count, wait_ms);
	int ready = __real_poll(fds, count, wait_ms == 0 && empty_polls == FREE_POLLS ? WAIT_MS : wait_ms);
	if (ready != 0 || wait_ms != 0)
		empty_polls = 0;
	else if (empty_polls < FREE_POLLS)
		empty_polls++;
	return ready;
}

static int mark_thread(rd_kafka_t *client, int type, const char *name, void *opaque) {
	of_producer = 1;
	return 0;
}

static int mark_threads(rd_kafka_t *client, const rd_kafka_conf_t *conf, void *opaque, char *text, size_t size) {
	return rd_kafka_interceptor_add_on_thread_start(client, "sluice", mark_thread, NULL);
}

void sluice_forbid_spinning(rd_kafka_conf_t *conf) {
	rd_kafka_conf_interceptor_add_on_new(conf, "sluice", mark_threads, NULL);
}

#else

// Other linkers cannot redirect a call.
void sluice_forbid_spinning(rd_kafka_conf_t *conf) {}

#endif
