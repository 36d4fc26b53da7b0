package fakecloud

import "encoding/base64"

// decodeRecords reads the records of Kinesis or Firehose. A record's size includes its key.
func decodeRecords(in object, maxRecordBytes, maxBytes int) ([]Message, *Failure) {
	var messages []Message
	for _, record := range in.list("Records") {
		data, err := base64.StdEncoding.DecodeString(record.text("Data"))
		m := Message{Body: string(data), Key: record.text("PartitionKey")}
		size := len(m.Body) + len(m.Key)
		maxBytes -= size
		if err != nil || len(data) == 0 || size > maxRecordBytes || maxBytes < 0 {
			return nil, refuse("ValidationException", "a record of %d bytes failed to satisfy a constraint", size)
		}
		messages = append(messages, m)
	}
	if len(messages) == 0 || len(messages) > 500 {
		return nil, refuse("ValidationException", "%d records", len(messages))
	}
	return messages, nil
}

func (s *Server) describeStreamSummary(in object) (object, *Failure) {
	return object{"StreamDescriptionSummary": object{"StreamName": Name, "StreamStatus": "ACTIVE"}}, s.find(in.text("StreamName"))
}

func (s *Server) putRecords(in object) (object, *Failure) {
	if failure := s.find(in.text("StreamName")); failure != nil {
		return nil, failure
	}
	messages, failure := decodeRecords(in, 1<<20, 5<<20)
	if failure != nil {
		return nil, failure
	}
	for _, m := range messages {
		if m.Key == "" || len(m.Key) > 256 {
			return nil, refuse("ValidationException", "the partition key has %d characters", len(m.Key))
		}
	}
	return s.positional(messages, "Records", "FailedRecordCount", "SequenceNumber")
}

func (s *Server) describeDeliveryStream(in object) (object, *Failure) {
	description := object{"DeliveryStreamName": Name, "DeliveryStreamStatus": "ACTIVE"}
	return object{"DeliveryStreamDescription": description}, s.find(in.text("DeliveryStreamName"))
}

func (s *Server) putRecordBatch(in object) (object, *Failure) {
	if failure := s.find(in.text("DeliveryStreamName")); failure != nil {
		return nil, failure
	}
	messages, failure := decodeRecords(in, 1000<<10, 4<<20)
	if failure != nil {
		return nil, failure
	}
	return s.positional(messages, "RequestResponses", "FailedPutCount", "RecordId")
}
