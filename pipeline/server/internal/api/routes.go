package api

import (
	"net/http"

	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

const (
	jsonType = "application/json"
	ndjson   = "application/x-ndjson"
	octets   = "application/octet-stream"
	archive  = "application/gzip"
)

var (
	dryRun      = parameter{Name: "dry_run", Type: "boolean", Doc: "Changes nothing."}
	stopped     = parameter{Name: "stopped", Type: "boolean", Doc: "Keeps a new job from starting."}
	shadow      = parameter{Name: "shadow", Type: "boolean", Doc: "Runs the revision beside the one in force, and counts their disagreements."}
	records     = parameter{Name: "records", Type: "string", Doc: "The path of the array of events in each JSON object, such as Records or data.items."}
	afterLine   = parameter{Name: "after", Type: "integer", Doc: "Leaves out the lines up to this sequence number."}
	fileHash    = parameter{Name: "sha256", Type: "string", Doc: "Gives the copy that a revision holds."}
	auditTenant = parameter{Name: "tenant", Type: "string", Doc: "Gives only this tenant's entries."}
	auditLimit  = parameter{Name: "limit", Type: "integer", Doc: "The most entries to give: 100 unless set, and at most 10,000."}
)

func routes() []route {
	const (
		get, put, post, del         = http.MethodGet, http.MethodPut, http.MethodPost, http.MethodDelete
		admin, deploy, ingest, read = spec.Admin, spec.Deploy, spec.Ingest, spec.Read
		created, accepted           = http.StatusCreated, http.StatusAccepted

		tenant = "/v1/tenants/{tenant}"
		stream = tenant + "/streams/{stream}"
		job    = tenant + "/jobs/{job}"
		file   = tenant + "/files/{name...}"
	)
	return []route{
		{get, "/{$}", open, "home", "Go to the console", writes(home).answering(http.StatusFound)},
		{get, "/console/{file...}", open, "getConsoleFile", "Get one of the console's static files", writes(consoleFile, "*/*")},
		{get, "/healthz", open, "getHealth", "See that the server answers", gives(getHealth)},
		{get, "/openapi.json", open, "getOpenAPI", "Get this document", writes(getOpenAPI, jsonType)},
		{get, "/metrics", read, "getMetrics", "Get the metrics that the token may see", writes(getMetrics, "text/plain")},
		{get, "/v1/whoami", anyToken, "whoami", "Describe the caller's token", gives(whoami)},

		{get, "/v1/audit", admin, "listAudit", "Read the end of the audit log, oldest first", lists("entries", listAudit).asking(auditTenant, auditLimit)},
		{get, "/v1/backup", admin, "backUp", "Get a consistent copy of the data folder", writes(backUp, archive).alsoAudited()},
		{get, "/v1/connections", admin, "listConnections", "List the connections", lists("connections", listConnections)},
		{get, "/v1/connections/{connection}", admin, "getConnection", "Get a connection, without its secrets", gives(getConnection)},
		{put, "/v1/connections/{connection}", admin, "putConnection", "Add or replace a connection", takes(maxDefinitionBytes, putConnection)},
		{del, "/v1/connections/{connection}", admin, "deleteConnection", "Remove a connection that no tenant is granted", does(deleteConnection)},
		{get, "/v1/tokens", admin, "listAdminTokens", "List the admin's tokens", lists("tokens", listTokens)},
		{post, "/v1/tokens", admin, "createAdminToken", "Make an admin's token", takes(maxDefinitionBytes, createToken).answering(created)},
		{del, "/v1/tokens/{id}", admin, "revokeAdminToken", "Revoke an admin's token", does(revokeToken)},
		{get, "/v1/tenants", admin, "listTenants", "List the tenants", lists("tenants", listTenants)},
		{put, tenant, admin, "putTenant", "Add or change a tenant, its quotas and its grants", takes(maxDefinitionBytes, putTenant).makingTenant()},
		{del, tenant, admin, "deleteTenant", "Remove a tenant and all that it has", does(deleteTenant)},
		{post, tenant + "/recover", admin, "recoverTenant", "Go on without what is damaged in a tenant's positions, windows and logs", gives(recoverTenant)},
		{get, tenant + "/tokens", admin, "listTokens", "List a tenant's tokens", lists("tokens", listTokens)},
		{post, tenant + "/tokens", admin, "createToken", "Make a token for a tenant", takes(maxDefinitionBytes, createToken).answering(created)},
		{del, tenant + "/tokens/{id}", admin, "revokeToken", "Revoke a tenant's token", does(revokeToken)},

		{get, tenant, read, "getTenant", "Get a tenant's grants, quotas and their use", gives(getTenant)},
		{get, tenant + "/export", deploy, "exportTenant", "Get an archive of the files, streams, jobs and revisions", writes(exportTenant, archive).alsoAudited()},
		{post, tenant + "/import", deploy, "importTenant", "Fill an empty tenant from such an archive", gives(importTenant).reading(archive).answering(accepted)},
		{post, tenant + "/playground", deploy, "tryRules", "Explain an event under rules that are in no job", takes(maxInlineBytes, tryRules).unaudited()},

		{get, tenant + "/files", read, "listFiles", "List the uploaded files", lists("files", listFiles)},
		{get, file, read, "getFile", "Download a file", writes(getFile, octets).asking(fileHash)},
		{put, file, deploy, "putFile", "Upload a file; no job changes until it is put again", gives(putFile).reading(octets)},
		{del, file, deploy, "deleteFile", "Remove a file; revisions keep their copies", does(deleteFile)},

		{get, tenant + "/streams", read, "listStreams", "List the streams", lists("streams", listStreams)},
		{post, tenant + "/streams", deploy, "createStream", "Add a stream whose name is free", takes(maxDefinitionBytes, createStream).answering(created)},
		{get, stream, read, "getStream", "Get a stream with its status", gives(getStream)},
		{put, stream, deploy, "putStream", "Add or replace a stream", takes(maxDefinitionBytes, putStream)},
		{del, stream, deploy, "deleteStream", "Remove a stream that no job names", does(deleteStream)},
		{post, stream + "/events", ingest, "pushEvents", "Add events to an HTTP stream; they are durable when it answers",
			takesBytes(maxPushBytes, pushEvents).reading(jsonType, ndjson, octets).unaudited()},

		{get, tenant + "/jobs", read, "listJobs", "List the jobs", lists("jobs", listJobs)},
		{post, tenant + "/jobs", deploy, "createJob", "Add a job whose name is free",
			takes(maxDefinitionBytes, createJob).asking(stopped, shadow, dryRun).answering(accepted)},
		{get, job, read, "getJob", "Get a job with its status", gives(getJob)},
		{put, job, deploy, "putJob", "Add a job, or make its next revision",
			takes(maxDefinitionBytes, putJob).asking(stopped, shadow, dryRun).answering(accepted)},
		{del, job, deploy, "deleteJob", "Remove a job with its revisions, position and state", does(deleteJob)},
		{get, job + "/status", read, "getJobStatus", "Get a job's status", gives(getJobStatus)},
		{post, job + "/start", deploy, "startJob", "Start a job", gives(startJob).answering(accepted)},
		{post, job + "/stop", deploy, "stopJob", "Stop a job", gives(stopJob).answering(accepted)},
		{post, job + "/restart", deploy, "restartJob", "Restart a job", gives(restartJob).answering(accepted)},
		{post, job + "/rollback", deploy, "rollBackJob", "Restore an earlier revision, or promote the shadow one",
			takes(maxDefinitionBytes, rollBackJob).bodyOptional().answering(accepted)},
		{del, job + "/shadow", deploy, "endShadow", "Stop the shadow revision", does(endShadow)},
		{get, job + "/revisions", read, "listRevisions", "List the revisions, newest first", lists("revisions", listRevisions)},
		{get, job + "/revisions/{number}", read, "getRevision", "Get a revision", gives(getRevision)},
		{get, job + "/rates", read, "listRates", "Get the last two minutes, by the second", lists("rates", listRates)},
		{get, job + "/decisions", read, "listDecisions", "Get a sample of recent decisions", lists("decisions", listDecisions)},
		{get, job + "/logs", read, "listLogs", "Get the job's log", lists("lines", listLogs).asking(afterLine)},
		{get, job + "/dead-letters", read, "listDeadLetters", "Get the latest dead letters", lists("dead_letters", listDeadLetters)},
		{get, job + "/dead-letters/log", read, "getDeadLetterLog", "Download the dead letters that the server has kept", writes(getDeadLetterLog, ndjson)},
		{del, job + "/dead-letters/log", deploy, "clearDeadLetterLog", "Remove those dead letters", does(clearDeadLetterLog)},
		{post, job + "/evaluate", ingest, "evaluate", "Decide an event, an array of them or NDJSON, in the reply",
			takesBytes(maxInlineBytes, evaluate).reading(jsonType, ndjson).asking(dryRun, records).unaudited()},
		{post, job + "/explain", read, "explain", "Say why the job decides an event as it does",
			takesBytes(maxInlineBytes, explain).reading(jsonType).unaudited()},
	}
}
