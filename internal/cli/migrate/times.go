package migrate

import (
	"reflect"
	"regexp"
	"strings"
	"time"
)

var (
	// unsetTime finds a field that some Events leave at the year 1, with the text before it and the method after it.
	unsetTime     = regexp.MustCompile(`([\s({|$])(?:\.Event)?\.(LastTimestamp|FirstTimestamp|EventTime|Series\.LastObservedTime)\b(?:\.Time\b)?(?:\.(\w+))?`)
	unsetTimeName = regexp.MustCompile(`\.(LastTimestamp|FirstTimestamp|EventTime|LastObservedTime)\b`)
	firstTime     = regexp.MustCompile(`\.(GetTimestampMs|GetTimestampISO8601|FirstTimestamp|EventTime|CreationTimestamp|FirstOccurrence)\b`)
	// meansFirst finds a key whose name asks for the first occurrence.
	meansFirst      = regexp.MustCompile(`(?i)first|since|start|creat`)
	nowCall         = regexp.MustCompile(`[\s({|]now[\s)}|.]`)
	millisAsSeconds = regexp.MustCompile(`\.GetTimestampMs\s*\|\s*date|\bdate\w*\s+"[^"]*"\s+\$?\.GetTimestampMs`)
	dateLayout      = regexp.MustCompile(`(?:\bdate|\bdateInZone|\.Format)\s+"([^"]+)"`)
	// lokiTime is the place of an entry's time in a layout for Loki's API.
	lokiTime = regexp.MustCompile(`\.layout\.streams\[\d+\]\.values\[\d+\]\[0\]$`)
)

// withRightTimes rewrites the times in a template that would lose or misdate Events, and warns of those that may.
func (v *oldValue) withRightTimes(source string) string {
	if lokiTime.MatchString(v.path) && firstTime.MatchString(source) {
		v.warn("this gave the time of the Event's first occurrence. Loki would refuse a recurrence with it as too old, " +
			"so the result has .Timestamp.UnixNano. The loki sink also handles late Events")
		return "{{ .Timestamp.UnixNano }}"
	}
	source = v.withSetTimes(source)
	actions := strings.Join(action.FindAllString(source, -1), "")
	if firstTime.MatchString(actions) {
		v.warnOfFirstTime()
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

// withSetTimes replaces the times that some Events lack, unless the template tests for that itself.
func (v *oldValue) withSetTimes(source string) string {
	isTested := func(name string) bool {
		return strings.Contains(source, name+".IsZero") || strings.Contains(source, name+".Time.IsZero")
	}
	replace := func(text string) string {
		parts := unsetTime.FindStringSubmatch(text)
		before, name, method := parts[1], parts[2], parts[3]
		if _, found := reflect.TypeFor[time.Time]().MethodByName(method); isTested(name) || (method != "" && !found) {
			return text
		}
		return before + strings.TrimSuffix(alwaysSet(name)+"."+method, ".")
	}
	rewritten := action.ReplaceAllStringFunc(source, func(text string) string { return unsetTime.ReplaceAllStringFunc(text, replace) })
	if checkTemplate(rewritten) != nil && checkTemplate(source) == nil {
		rewritten = source // the dot is not the record there
	}
	for _, match := range unsetTimeName.FindAllStringSubmatch(strings.Join(action.FindAllString(source, -1), ""), -1) {
		switch name := match[1]; {
		case isTested(name):
		case strings.Contains(rewritten, "."+name):
			v.warn("some Events have no .%s, and get the year 1 here; $%s is always set", name, alwaysSet(name))
		default:
			v.warn("some Events have no .%s, and would get the year 1; the result has %s, which is always set", name, alwaysSet(name))
		}
	}
	return rewritten
}

func alwaysSet(name string) string {
	if name == "FirstTimestamp" || name == "EventTime" {
		return ".FirstOccurrence"
	}
	return ".Timestamp"
}

func (v *oldValue) warnOfFirstTime() {
	if meansFirst.MatchString(v.key) {
		v.note("this is the time of the Event's first occurrence, also in each recurrence; .Timestamp is the latest")
		return
	}
	v.warn("this is the time of the Event's first occurrence, and recurrences are now sent with it too. " +
		"For their own time write .Timestamp, .Timestamp.UnixMilli or .Timestamp.UnixNano")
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
	case strings.Count(layout, "01") > 1, changesIn(24*time.Hour) && !changesIn(30*24*time.Hour):
		v.warn("in Go's reference date 01 is the month and 02 the day, so this mixes up days or months, as before; write 2006-01-02 for an index a day")
	}
}
