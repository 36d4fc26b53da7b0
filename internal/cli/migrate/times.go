package migrate

import (
	"reflect"
	"regexp"
	"strings"
	"time"
)

var (
	// unsetTime finds a field that some Events leave at the year 1, with the text before it and the method after it.
	unsetTime = regexp.MustCompile(`([\s({|$])(?:\.Event)?\.(LastTimestamp|FirstTimestamp|EventTime|Series\.LastObservedTime)\b(?:\.Time\b)?(?:\.(\w+))?`)
	// testsTime finds a template that tells an unset time apart by itself.
	testsTime = regexp.MustCompile(`\.IsZero\b|\{\{-?\s*(if|with) \.Series\b`)
	firstTime = regexp.MustCompile(`\.(GetTimestampMs|GetTimestampISO8601|FirstTimestamp|EventTime|CreationTimestamp|FirstOccurrence)\b`)
	// meansFirst finds a key whose name asks for the first occurrence.
	meansFirst      = regexp.MustCompile(`(?i)first|since|start|creat`)
	nowCall         = regexp.MustCompile(`[\s({|]now[\s)}|.]`)
	millisAsSeconds = regexp.MustCompile(`\.GetTimestampMs\s*\|\s*date|\bdate\w*\s+"[^"]*"\s+\$?\.GetTimestampMs`)
	dateLayout      = regexp.MustCompile(`(?:\bdate|\bdateInZone|\.Format)\s+"([^"]+)"`)

	toLatestTime = strings.NewReplacer(
		".GetTimestampMs", ".Timestamp.UnixMilli", ".GetTimestampISO8601", `(.Timestamp.Format "2006-01-02T15:04:05.000Z")`, ".FirstOccurrence", ".Timestamp")
)

// withRightTimes rewrites the times in a template that would lose or misdate Events, and warns of those that may.
func (v *oldValue) withRightTimes(source string) string {
	if !testsTime.MatchString(source) {
		source = action.ReplaceAllStringFunc(source, v.withSetTimes)
	}
	actions := strings.Join(action.FindAllString(source, -1), "")
	if firstTime.MatchString(actions) {
		source = v.checkFirstTime(source)
	}
	if nowCall.MatchString(actions) {
		v.warn("now is the time of sending. Events are now sent late too, as after an outage, and would be misdated; write .Timestamp for the Event's own time")
	}
	if millisAsSeconds.MatchString(actions) {
		v.warn("date reads these milliseconds as seconds, as before, which gives a year past 50000; write .Timestamp in place of .GetTimestampMs")
	}
	for _, match := range dateLayout.FindAllStringSubmatch(actions, -1) {
		if isNoLayout(match[1]) {
			v.warn(notALayout)
		}
	}
	return source
}

func (v *oldValue) withSetTimes(actionText string) string {
	return unsetTime.ReplaceAllStringFunc(actionText, func(text string) string {
		parts := unsetTime.FindStringSubmatch(text)
		before, name, method := parts[1], parts[2], parts[3]
		replacement := ".Timestamp"
		if name == "FirstTimestamp" || name == "EventTime" {
			replacement = ".FirstOccurrence"
		}
		if _, found := reflect.TypeFor[time.Time]().MethodByName(method); method != "" && !found {
			v.warn("some Events have no .%s, and get the year 1 here; %s is always set", name, replacement)
			return text
		}
		v.warn("some Events have no .%s, and would get the year 1; the result has %s, which is always set", name, replacement)
		return before + strings.TrimSuffix(replacement+"."+method, ".")
	})
}

// checkFirstTime handles the time of an Event's first occurrence, which each recurrence would carry too.
func (v *oldValue) checkFirstTime(source string) string {
	switch {
	case strings.Contains(v.path, ".layout.streams["):
		v.warn("this gave the time of the Event's first occurrence. Loki would refuse a recurrence with it as too old, " +
			"so the result has .Timestamp. The loki sink also handles late Events")
		return action.ReplaceAllStringFunc(source, toLatestTime.Replace)
	case meansFirst.MatchString(v.key):
		v.note("this is the time of the Event's first occurrence, also in each recurrence; .Timestamp is the latest")
	default:
		v.warn("this is the time of the Event's first occurrence, and recurrences are now sent with it too. " +
			"For their own time write .Timestamp, .Timestamp.UnixMilli or .Timestamp.UnixNano")
	}
	return source
}

const notALayout = "this is an actual date or another language's pattern, and not Go's reference date, 2006-01-02 15:04:05, " +
	"so it gives nonsense, as before. Write the reference date in the form that you want"

// foreignLayout finds the patterns of other languages, and a year that is not the reference year.
var foreignLayout = regexp.MustCompile(`(?i)yy|%[a-z]|\bdd\b|(^|\D)(19|20[1-9]|200[^6])\d`)

func isNoLayout(layout string) bool { return foreignLayout.MatchString(layout) }

// checkIndexDate warns of a date layout that does not give an index for each year, month, day or hour.
func (v *oldValue) checkIndexDate(layout string) {
	at := time.Date(2021, time.November, 18, 9, 47, 38, 0, time.UTC)
	changesIn := func(d time.Duration) bool { return at.Format(layout) != at.Add(d).Format(layout) }
	switch {
	case hasVariable(layout):
	case changesIn(time.Second), changesIn(time.Minute):
		v.warn("this is probably an actual date, and not Go's reference date. Its digits read as day, minute or second, " +
			"so it makes a new index every minute or second, as before. Write 2006-01-02 for an index a day")
	case isNoLayout(layout), at.Format(layout) == layout, changesIn(time.Hour) && !strings.Contains(layout, "15"):
		v.warn(notALayout)
	}
}
