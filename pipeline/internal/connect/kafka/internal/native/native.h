// The part of librdkafka's stable ABI that this package uses. Its own header
// lies in another module, where no include path reaches.

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/types.h>

typedef struct rd_kafka_s rd_kafka_t;
typedef struct rd_kafka_conf_s rd_kafka_conf_t;
typedef struct rd_kafka_topic_s rd_kafka_topic_t;
typedef struct rd_kafka_queue_s rd_kafka_queue_t;
typedef struct rd_kafka_op_s rd_kafka_event_t;
typedef struct rd_kafka_error_s rd_kafka_error_t;
typedef struct rd_kafka_headers_s rd_kafka_headers_t;
typedef struct rd_kafka_group_s rd_kafka_group_t;
typedef struct rd_kafka_list_s rd_kafka_list_t;
typedef struct rd_kafka_resource_s rd_kafka_resource_t;
typedef struct rd_kafka_entry_s rd_kafka_entry_t;

typedef struct {
	int err;
	rd_kafka_topic_t *topic;
	int32_t partition;
	void *value;
	size_t value_len;
	void *key;
	size_t key_len;
	int64_t offset;
	uintptr_t opaque;
} rd_kafka_message_t;

// Only the start of a list's element.
typedef struct {
	char *topic;
	int32_t partition;
	int64_t offset;
	void *metadata;
	size_t metadata_size;
} rd_kafka_element_t;

typedef struct {
	char *name;
	int partition_count;
	void *partitions;
	int err;
} rd_kafka_topic_metadata_t;

// Only the start of the metadata.
typedef struct {
	int broker_count;
	void *brokers;
	int topic_count;
	rd_kafka_topic_metadata_t *topics;
} rd_kafka_metadata_t;

enum { EVENT_REPORT = 1, EVENT_LOG = 4, EVENT_ERROR = 8, RESOURCE_TOPIC = 2 };

const char *rd_kafka_err2str(int);
int rd_kafka_fatal_error(rd_kafka_t *, char *, size_t);
int rd_kafka_error_code(const rd_kafka_error_t *);
const char *rd_kafka_error_string(const rd_kafka_error_t *);
void rd_kafka_error_destroy(rd_kafka_error_t *);

rd_kafka_conf_t *rd_kafka_conf_new(void);
int rd_kafka_conf_set(rd_kafka_conf_t *, const char *, const char *, char *, size_t);
void rd_kafka_conf_set_events(rd_kafka_conf_t *, int);
int rd_kafka_conf_interceptor_add_on_new(rd_kafka_conf_t *, const char *,
	int (*)(rd_kafka_t *, const rd_kafka_conf_t *, void *, char *, size_t), void *);
int rd_kafka_interceptor_add_on_thread_start(rd_kafka_t *, const char *, int (*)(rd_kafka_t *, int, const char *, void *), void *);
void rd_kafka_conf_destroy(rd_kafka_conf_t *);
rd_kafka_t *rd_kafka_new(int, rd_kafka_conf_t *, char *, size_t);
const char *rd_kafka_name(const rd_kafka_t *);
int rd_kafka_oauthbearer_set_token(rd_kafka_t *, const char *, int64_t, const char *, const char **, size_t, char *, size_t);
int rd_kafka_set_log_queue(rd_kafka_t *, rd_kafka_queue_t *);
void rd_kafka_destroy(rd_kafka_t *);

rd_kafka_topic_t *rd_kafka_topic_new(rd_kafka_t *, const char *, void *);
const char *rd_kafka_topic_name(const rd_kafka_topic_t *);
void rd_kafka_topic_destroy(rd_kafka_topic_t *);
int rd_kafka_metadata(rd_kafka_t *, int, rd_kafka_topic_t *, const rd_kafka_metadata_t **, int);
void rd_kafka_metadata_destroy(const rd_kafka_metadata_t *);

rd_kafka_resource_t *rd_kafka_ConfigResource_new(int, const char *);
void rd_kafka_ConfigResource_destroy(rd_kafka_resource_t *);
int rd_kafka_ConfigResource_error(const rd_kafka_resource_t *);
const rd_kafka_entry_t **rd_kafka_ConfigResource_configs(const rd_kafka_resource_t *, size_t *);
const char *rd_kafka_ConfigEntry_name(const rd_kafka_entry_t *);
const char *rd_kafka_ConfigEntry_value(const rd_kafka_entry_t *);
void rd_kafka_DescribeConfigs(rd_kafka_t *, rd_kafka_resource_t **, size_t, const void *, rd_kafka_queue_t *);
const rd_kafka_event_t *rd_kafka_event_DescribeConfigs_result(rd_kafka_event_t *);
const rd_kafka_resource_t **rd_kafka_DescribeConfigs_result_resources(const rd_kafka_event_t *, size_t *);

rd_kafka_queue_t *rd_kafka_queue_new(rd_kafka_t *);
rd_kafka_queue_t *rd_kafka_queue_get_main(rd_kafka_t *);
rd_kafka_queue_t *rd_kafka_queue_get_partition(rd_kafka_t *, const char *, int32_t);
void rd_kafka_queue_forward(rd_kafka_queue_t *, rd_kafka_queue_t *);
void rd_kafka_queue_yield(rd_kafka_queue_t *);
size_t rd_kafka_queue_length(rd_kafka_queue_t *);
void rd_kafka_queue_destroy(rd_kafka_queue_t *);
rd_kafka_event_t *rd_kafka_queue_poll(rd_kafka_queue_t *, int);
rd_kafka_message_t *rd_kafka_consume_queue(rd_kafka_queue_t *, int);

int rd_kafka_event_type(const rd_kafka_event_t *);
int rd_kafka_event_error(rd_kafka_event_t *);
const char *rd_kafka_event_error_string(rd_kafka_event_t *);
int rd_kafka_event_log(rd_kafka_event_t *, const char **, const char **, int *);
const rd_kafka_message_t *rd_kafka_event_message_next(rd_kafka_event_t *);
void rd_kafka_event_destroy(rd_kafka_event_t *);

int64_t rd_kafka_message_timestamp(const rd_kafka_message_t *, int *);
int rd_kafka_message_headers(const rd_kafka_message_t *, rd_kafka_headers_t **);
const char *rd_kafka_message_produce_errstr(const rd_kafka_message_t *);
void rd_kafka_message_destroy(rd_kafka_message_t *);
rd_kafka_headers_t *rd_kafka_headers_new(size_t);
int rd_kafka_header_add(rd_kafka_headers_t *, const char *, ssize_t, const void *, ssize_t);
size_t rd_kafka_header_cnt(const rd_kafka_headers_t *);
int rd_kafka_header_get_all(const rd_kafka_headers_t *, size_t, const char **, const void **, size_t *);
void rd_kafka_headers_destroy(rd_kafka_headers_t *);

int rd_kafka_produce_batch(rd_kafka_topic_t *, int32_t, int, rd_kafka_message_t *, int);
int rd_kafka_producev(rd_kafka_t *, ...);
int rd_kafka_outq_len(rd_kafka_t *);
int rd_kafka_purge(rd_kafka_t *, int);

rd_kafka_list_t *rd_kafka_topic_partition_list_new(int);
rd_kafka_element_t *rd_kafka_topic_partition_list_add(rd_kafka_list_t *, const char *, int32_t);
void rd_kafka_topic_partition_list_destroy(rd_kafka_list_t *);
rd_kafka_group_t *rd_kafka_consumer_group_metadata(rd_kafka_t *);
void rd_kafka_consumer_group_metadata_destroy(rd_kafka_group_t *);
rd_kafka_error_t *rd_kafka_init_transactions(rd_kafka_t *, int);
rd_kafka_error_t *rd_kafka_begin_transaction(rd_kafka_t *);
rd_kafka_error_t *rd_kafka_send_offsets_to_transaction(rd_kafka_t *, const rd_kafka_list_t *, const rd_kafka_group_t *, int);
rd_kafka_error_t *rd_kafka_commit_transaction(rd_kafka_t *, int);
rd_kafka_error_t *rd_kafka_abort_transaction(rd_kafka_t *, int);

// The rest is defined in native.c and spin.c.

// fetched_t is a consumed message, or an error or the end of a partition.
typedef struct {
	rd_kafka_message_t *message;
	int64_t time;
	char *name; // of the topic
	bool listed; // whether the headers are
	size_t header_count;
	struct header *headers;
} fetched_t;

typedef struct header {
	const char *name;
	const void *value;
	size_t name_len, value_len;
} header_t;

// record_t is a message to produce, as places in two buffers.
typedef struct {
	int64_t start, end, key_start, key_len; // key_len is -1 for no key
	int32_t partition;
	uint32_t part;
} record_t;

// report_t is one message that has failed, or a run of delivered ones with one ticket.
// A message's opaque has its ticket in the upper half, and its part in the lower.
typedef struct {
	uint32_t ticket, part;
	int err, count;
	size_t bytes;
	const char *reason; // the broker's, or NULL
} report_t;

int sluice_fetch(rd_kafka_queue_t *queue, fetched_t *out, int held, int max, size_t max_bytes, int wait_ms, bool with_headers);
size_t sluice_list_headers(fetched_t *f);
int sluice_produce(rd_kafka_topic_t *topic, record_t *records, int count, char *values, char *keys, uint32_t ticket, int *err);
int sluice_produce_one(rd_kafka_t *client, rd_kafka_topic_t *topic, int32_t partition, void *value, size_t value_len,
	void *key, size_t key_len, rd_kafka_headers_t *headers, uintptr_t opaque);
int sluice_reports(rd_kafka_event_t *event, report_t *out, int max);
void sluice_forbid_spinning(rd_kafka_conf_t *conf);
