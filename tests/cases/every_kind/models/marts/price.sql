{{ config(alias=this.name ~ '_now') }}
select 2 as n
