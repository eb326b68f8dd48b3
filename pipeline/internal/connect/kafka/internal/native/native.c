//go:build cgo && !nokafka

#include <string.h>

#include "native.h"

enum { FLAG_COPY = 2, FLAG_PARTITION = 8, ANY_PARTITION = -1, SLICE = 128, LINE = 64, PREFETCHED = 1024, LAG = 3 };
enum { V_END, V_TOPIC = 2, V_PARTITION, V_VALUE, V_KEY, V_OPAQUE, V_FLAGS, V_HEADERS = 10 };

// sluice_list_headers returns their size.
size_t sluice_list_headers(fetched_t *f) {
	rd_kafka_headers_t *headers;
	size_t bytes = 0;
	f->listed = true;
	if (f->message->err != 0 || rd_kafka_message_headers(f->message, &headers) != 0)
		return 0;
	f->header_count = rd_kafka_header_cnt(headers);
	f->headers = calloc(f->header_count + 1, sizeof(header_t));
	if (!f->headers)
		abort(); // as librdkafka does
	for (size_t i = 0; i < f->header_count; i++) {
		header_t *h = &f->headers[i];
		rd_kafka_header_get_all(headers, i, &h->name, &h->value, &h->value_len);
		h->name_len = strlen(h->name);
		bytes += h->name_len + h->value_len;
	}
	return bytes;
}

// sluice_fetch frees the first held entries of out and fills it anew. It waits
// only for the first message.
//
// It takes messages singly because a rebalance resumes from the position that
// librdkafka has noted, and its batch call is documented as unsafe beside that.
int sluice_fetch(rd_kafka_queue_t *queue, fetched_t *out, int held, int max, size_t max_bytes, int wait_ms, bool with_headers) {
	for (int i = 0; i < held; i++) {
		free(out[i].headers);
		rd_kafka_message_destroy(out[i].message);
	}
	int n = 0, listed = 0;
	for (size_t bytes = 0; n < max && bytes < max_bytes; n++) {
		// Headers are listed some messages late, when their bytes have arrived.
		if (with_headers && n >= LAG)
			bytes += sluice_list_headers(&out[listed++]);
		rd_kafka_message_t *m = rd_kafka_consume_queue(queue, n == 0 ? wait_ms : 0);
		if (!m)
			break;
		out[n] = (fetched_t){.message = m, .name = m->topic ? (char *)rd_kafka_topic_name(m->topic) : NULL};
		if (m->err == 0) {
			out[n].time = rd_kafka_message_timestamp(m, NULL);
			// A fetch has left the cache by the time that its messages are taken.
			for (size_t at = 0; at < m->value_len + LINE && at < PREFETCHED; at += LINE)
				__builtin_prefetch((void *)((uintptr_t)m->value + at));
			bytes += m->value_len + m->key_len;
		}
	}
	for (; with_headers && listed < n; listed++)
		sluice_list_headers(&out[listed]);
	return n;
}

// sluice_produce returns how many records were queued before the first that was not.
int sluice_produce(rd_kafka_topic_t *topic, record_t *records, int count, char *values, char *keys, uint32_t ticket, int *err) {
	rd_kafka_message_t slice[SLICE];
	for (int done = 0; done < count; done += SLICE) {
		int n = count - done < SLICE ? count - done : SLICE;
		for (int i = 0; i < n; i++) {
			record_t *r = &records[done + i];
			slice[i] = (rd_kafka_message_t){.partition = r->partition, .opaque = (uintptr_t)ticket << 32 | r->part,
				.value = r->end > r->start ? values + r->start : "", .value_len = r->end - r->start};
			if (r->key_len >= 0) {
				slice[i].key = r->key_len > 0 ? keys + r->key_start : "";
				slice[i].key_len = r->key_len;
			}
		}
		if (rd_kafka_produce_batch(topic, ANY_PARTITION, FLAG_COPY | FLAG_PARTITION, slice, n) == n)
			continue;
		for (int i = 0; i < n; i++)
			if ((*err = slice[i].err) != 0)
				return done + i;
	}
	return count;
}

// sluice_produce_one takes ownership of the headers.
int sluice_produce_one(rd_kafka_t *client, rd_kafka_topic_t *topic, int32_t partition, void *value, size_t value_len,
	void *key, size_t key_len, rd_kafka_headers_t *headers, uintptr_t opaque) {
	int err = rd_kafka_producev(client, V_TOPIC, topic, V_PARTITION, partition, V_FLAGS, FLAG_COPY,
		V_VALUE, value, value_len, V_KEY, key, key_len, V_OPAQUE, (void *)opaque, V_HEADERS, headers, V_END);
	if (err != 0)
		rd_kafka_headers_destroy(headers);
	return err;
}

// sluice_reports reads on in an event. It has reached the end when it returns less than max.
int sluice_reports(rd_kafka_event_t *event, report_t *out, int max) {
	int n = 0;
	const rd_kafka_message_t *m;
	while (n < max && (m = rd_kafka_event_message_next(event))) {
		uint32_t ticket = m->opaque >> 32;
		if (n > 0 && out[n - 1].ticket == ticket && out[n - 1].err == 0 && m->err == 0)
			out[n - 1].count++;
		else
			out[n++] = (report_t){.ticket = ticket, .part = m->opaque, .err = m->err, .count = 1, .bytes = m->value_len + m->key_len,
				.reason = rd_kafka_message_produce_errstr(m)};
	}
	return n;
}
